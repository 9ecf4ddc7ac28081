// Pushes its own godeltaprof profiles under the labels that Grafana Alloy gives them: alloy URL TOKEN
//
// In each of three rounds it allocates 200 MiB, waits once for a mutex, and has its CPU profile scraped.
package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	_ "net/http/pprof"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/grafana/pyroscope-go/godeltaprof"
	push "github.com/grafana/pyroscope/api/gen/proto/go/push/v1"
	"github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect"
	types "github.com/grafana/pyroscope/api/gen/proto/go/types/v1"
)

var (
	kept []byte
	till sync.Mutex
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

//go:noinline
func allocate() {
	kept = make([]byte, 1<<20)
}

// Lets go once another goroutine is seen waiting.
func hold() {
	stacks := make([]byte, 1<<16)
	for !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("[sync.Mutex.Lock")) {
		time.Sleep(time.Millisecond)
	}
	till.Unlock()
}

//go:noinline
func pay(context.Context) {
	till.Lock()
	go hold()
	till.Lock()
	defer till.Unlock()
}

func send(name string, write func(io.Writer) error) {
	var profile bytes.Buffer
	check(write(&profile))
	request := connect.NewRequest(&push.PushRequest{Series: []*push.RawProfileSeries{{
		Labels:  []*types.LabelPair{{Name: "__name__", Value: name}, {Name: "service_name", Value: "shop"}},
		Samples: []*push.RawSample{{RawProfile: profile.Bytes()}},
	}}})
	request.Header().Set("Authorization", "Bearer "+os.Args[2])
	_, err := pushv1connect.NewPusherServiceClient(http.DefaultClient, os.Args[1]).Push(context.Background(), request)
	check(err)
}

func main() {
	runtime.MemProfileRate = 1
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	heap, mutex, block := godeltaprof.NewHeapProfiler(), godeltaprof.NewMutexProfiler(), godeltaprof.NewBlockProfiler()
	server := httptest.NewServer(http.DefaultServeMux)
	for range 3 {
		for range 200 {
			allocate()
		}
		pprof.Do(context.Background(), pprof.Labels("route", "/pay"), pay)
		response, err := http.Get(server.URL + "/debug/pprof/profile?seconds=1")
		check(err)
		_, err = io.Copy(io.Discard, response.Body)
		check(err)
		check(response.Body.Close())
		// The heap profile is as of the last collection.
		runtime.GC()
		send("memory", heap.Profile)
		send("mutex", mutex.Profile)
		send("block", block.Profile)
	}
}
