// Books as many orders as its argument says.
package main

import (
	"os"
	"strconv"
)

func checksum(x uint64) uint64 {
	for range 1500 {
		x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	}
	return x
}

//go:noinline
func parseOrder(x uint64) uint64 {
	for range 1500 {
		x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	}
	return x
}

//go:noinline
func checkStock(x uint64) uint64 {
	for range 1200 {
		x = (x ^ x>>23) * 0x2127599bf4325c37
	}
	return x
}

//go:noinline
func priceOrder(x uint64) uint64 {
	for range 4500 {
		x = (x ^ x>>27) * 0x94d049bb133111eb
	}
	return x
}

//go:noinline
func storeOrder(x uint64) uint64 {
	for range 1000 {
		x = (x ^ x>>33) * 0xff51afd7ed558ccd
	}
	return checksum(x)
}

//go:noinline
func renderReceipt(x uint64) uint64 {
	for range 1300 {
		x = (x ^ x>>32) * 0xc4ceb9fe1a85ec53
	}
	return x
}

//go:noinline
func serve(x uint64) uint64 {
	return renderReceipt(storeOrder(priceOrder(checkStock(parseOrder(x))))) + 1
}

func main() {
	orders, _ := strconv.Atoi(os.Args[1])
	total := uint64(1)
	for range orders {
		total = serve(total)
	}
	println(total)
}
