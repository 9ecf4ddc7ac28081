// Writes a CPU profile of itself to standard output.
package main

import (
	"context"
	"os"
	"runtime/pprof"

	"shop/Cart"
)

var total uint64

func main() {
	if err := pprof.StartCPUProfile(os.Stdout); err != nil {
		panic(err)
	}
	defer pprof.StopCPUProfile()
	for _, route := range []string{"/pay", "/quote"} {
		pprof.Do(context.Background(), pprof.Labels("route", route), func(context.Context) {
			for range 10_000 {
				total += Cart.Checkout(total)
			}
		})
	}
}
