// discount is small enough to be inlined into price, which is never inlined.
package main

import "os"

func discount(amount int) int {
	return amount % 7 * amount / 13
}

//go:noinline
func price(items int) int {
	total := 0
	for item := 0; item < items; item++ {
		total += discount(item + total)
	}
	return total
}

func main() {
	println(price(len(os.Args)))
}
