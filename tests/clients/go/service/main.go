// A service under the stock Pyroscope agent, which works until its input ends: service URL TOKEN
package main

import (
	"context"
	"io"
	"log"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/grafana/pyroscope-go"
)

var (
	kept []byte
	till sync.Mutex
)

//go:noinline
func goHot() {
	till.Lock()
	defer till.Unlock()
	kept = make([]byte, 4<<20)
	for i := range 30_000_000 {
		kept[i&1023]++
	}
}

func work() {
	labels := pyroscope.Labels("route", "/cart", "span_id", "00f067aa0ba902b7")
	for {
		pyroscope.TagWrapper(context.Background(), labels, func(context.Context) {
			var both sync.WaitGroup
			both.Go(goHot)
			both.Go(goHot)
			both.Wait()
		})
		time.Sleep(400 * time.Millisecond)
	}
}

func main() {
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	profiler, err := pyroscope.Start(pyroscope.Config{
		ApplicationName:   "go-shop",
		ServerAddress:     os.Args[1],
		BasicAuthUser:     "anyone",
		BasicAuthPassword: os.Args[2],
		Tags:              map[string]string{"service_version": "1.2", "hostname": "go-1"},
		UploadRate:        2 * time.Second,
		ProfileTypes: append(pyroscope.DefaultProfileTypes, pyroscope.ProfileGoroutines,
			pyroscope.ProfileMutexDuration, pyroscope.ProfileBlockDuration),
	})
	if err != nil {
		log.Fatal(err)
	}
	go work()
	_, _ = io.Copy(io.Discard, os.Stdin)
	if err := profiler.Stop(); err != nil {
		log.Fatal(err)
	}
}
