package main

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"strings"
)

const variants = 256

type Hotel struct {
	ID        int
	Name      string
	Lat, Lon  float64
	Amenities []string
	photo     []byte
}

type Night struct {
	Day   int
	Cents int64
	Note  string
}

type Booking struct {
	ID, Hotel    int
	Guest, Phone string
	Nights       []Night
}

// The same in every run.
var (
	fixed    = rand.New(rand.NewSource(1))
	hotels   []Hotel
	bookings []Booking
	bodies   [][]byte
	reviews  [][]byte
)

func init() {
	for id := range 1000 {
		lat, lon := 40+10*fixed.Float64(), 10*fixed.Float64()
		hotels = append(hotels, Hotel{id, phrase(3), lat, lon, strings.Fields(phrase(12)), make([]byte, 24<<10)})
	}
	for id := range variants {
		booking := Booking{id, fixed.Intn(len(hotels)), phrase(2), fmt.Sprintf("+44 20 %08d", fixed.Intn(1e8)), nil}
		for n := range 8 + fixed.Intn(12) {
			booking.Nights = append(booking.Nights, Night{id + n, 4000 + fixed.Int63n(20000), phrase(3)})
		}
		bookings = append(bookings, booking)
		bodies = append(bodies, must(json.Marshal(booking)))
		item := fmt.Sprintf("- **%s** [%s](/h/%d)\n", phrase(2), phrase(3), id)
		reviews = append(reviews, []byte("# "+phrase(4)+"\n\n"+phrase(60)+"\n\n"+strings.Repeat(item, 8)))
	}
}

func phrase(length int) string {
	syllables := []string{"ka", "lo", "mi", "ren", "tas", "vo", "pel", "dur"}
	words := make([]string, length)
	for i := range words {
		for range 3 {
			words[i] += syllables[fixed.Intn(len(syllables))]
		}
	}
	return strings.Join(words, " ")
}

func page(first, count int) []Booking {
	first %= variants - count
	return bookings[first : first+count]
}
