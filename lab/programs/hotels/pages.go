package main

import (
	"bytes"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/yuin/goldmark"
)

var (
	markdown     = goldmark.New()
	confirmation = template.Must(template.New("mail").Parse(
		`<h1>{{.Guest}}</h1>{{range .Nights}}<p title="{{.Note}}">{{.Day}}: {{.Cents}}</p>{{end}}`))
)

func showReview(request int) int {
	return len(renderMarkdown(reviews[request]))
}

func renderMarkdown(source []byte) []byte {
	var html bytes.Buffer
	check(markdown.Convert(source, &html))
	return html.Bytes()
}

func confirm(request int) int {
	return len(renderMail(bookings[request]))
}

func renderMail(booking Booking) string {
	var mail strings.Builder
	check(confirmation.Execute(&mail, booking))
	return mail.String()
}

func calendar(request int) int {
	var events []string
	for _, booking := range page(request, 6) {
		for _, night := range booking.Nights {
			events = append(events, event(night))
		}
	}
	return len(joinEvents(events))
}

func event(night Night) string {
	return "DTSTART:" + time.Unix(int64(20000+night.Day)*86400, 0).UTC().Format("20060102") + "\nSUMMARY:" + night.Note
}

func joinEvents(events []string) string {
	return strings.Join(events, "\n")
}

func sitemap(request int) (length int) {
	for _, hotel := range hotels[request : request+40] {
		length += len(link(hotel))
	}
	return length
}

func link(hotel Hotel) string {
	query := url.Values{"id": {strconv.Itoa(hotel.ID)}, "name": {hotel.Name}}
	return (&url.URL{Path: "/hotels", RawQuery: query.Encode()}).String()
}
