// A service with no agent in it, which serves /debug/pprof until its input ends: plain ADDRESS
package main

import (
	"io"
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"time"
)

var counts [1024]byte

//go:noinline
func scrapedHot() {
	for i := range 40_000_000 {
		counts[i&1023]++
	}
}

func main() {
	go func() { log.Fatal(http.ListenAndServe(os.Args[1], nil)) }()
	go func() {
		for {
			scrapedHot()
			time.Sleep(400 * time.Millisecond)
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}
