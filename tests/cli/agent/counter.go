// Serves /debug/pprof at the address given, and allocates exactly 1 MiB in main.allocate for each request to /work.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
)

var kept [][]byte

//go:noinline
func allocate() []byte {
	return make([]byte, 1<<20)
}

func main() {
	runtime.MemProfileRate = 1
	http.HandleFunc("/work", func(http.ResponseWriter, *http.Request) {
		kept = append(kept, allocate())
		// The heap profile is as of the last collection.
		runtime.GC()
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
