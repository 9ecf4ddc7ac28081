package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"regexp"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/tidwall/gjson"
)

var (
	phonePattern = regexp.MustCompile(`^\+\d{1,3}( \d+)+$`)
	supported    = must(semver.NewConstraint(">= 2.3.0, < 9"))
)

func book(request int) int {
	booking := decodeBooking(bodies[request])
	return len(must(json.Marshal(booking))) + reserve(booking)
}

func decodeBooking(body []byte) (booking Booking) {
	check(json.Unmarshal(body, &booking))
	return booking
}

func reserve(booking Booking) int {
	taken := map[int]bool{}
	for _, night := range booking.Nights {
		taken[night.Day] = true
	}
	return len(taken)
}

func exportBookings(request int) int {
	return len(must(json.MarshalIndent(page(request, 6), "", " ")))
}

func registerGuest(request int) (accepted int) {
	for _, booking := range page(request, 10) {
		if validPhone(booking.Phone) {
			accepted += len(sign(booking.Guest))
		}
	}
	return accepted
}

func validPhone(phone string) bool {
	return phonePattern.MatchString(phone)
}

func sign(text string) []byte {
	mac := hmac.New(sha256.New, []byte("lab"))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func logIn(request int) int {
	return int(stretch(sign(bookings[request].Guest))[0])
}

func stretch(secret []byte) [32]byte {
	sum := sha256.Sum256(secret)
	for range 400 {
		sum = sha256.Sum256(sum[:])
	}
	return sum
}

func webhook(request int) (cents int) {
	for i := range 6 {
		cents += paidAmount(bodies[(request+i)%variants])
	}
	return cents
}

func paidAmount(event []byte) (cents int) {
	slog.Debug("payment event", "bytes", len(event))
	for _, amount := range gjson.GetBytes(event, "Nights.#.Cents").Array() {
		cents += int(amount.Int())
	}
	return cents
}

func checkClient(request int) (allowed int) {
	for minor := range 30 {
		if supportedClient("app/" + strconv.Itoa(request%12) + "." + strconv.Itoa(minor) + ".1") {
			allowed++
		}
	}
	return allowed
}

func supportedClient(agent string) bool {
	return supported.Check(must(semver.NewVersion(strings.TrimPrefix(agent, "app/"))))
}
