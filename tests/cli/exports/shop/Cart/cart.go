// Package Cart imports nothing, so a build of it with a profile compiles nothing else. Its capital makes its
// functions look like Java's. Each of price, tax, discount and refund is too large to be inlined unless it is hot.
package Cart

func mix(x uint64) uint64 {
	return (x ^ x>>31) * 0x9e3779b97f4a7c15
}

func price(x uint64) uint64 {
	for range 2_000 {
		x = mix(mix(mix(mix(mix(mix(mix(mix(x))))))))
	}
	return x
}

func tax[Amount ~uint64](x Amount) Amount {
	for range 1_000 {
		x = Amount(mix(mix(mix(mix(mix(mix(mix(mix(uint64(x))))))))))
	}
	return x
}

func discount(x uint64) uint64 {
	for range 1_000 {
		x = mix(mix(mix(mix(mix(mix(mix(mix(x))))))))
	}
	return x
}

func refund(x uint64) uint64 {
	for range 1_000 {
		x = mix(mix(mix(mix(mix(mix(mix(mix(x))))))))
	}
	return x
}

var Coupon = func(x uint64) uint64 {
	return discount(x) + 1
}

var IsRefund bool

func Checkout(x uint64) uint64 {
	if IsRefund {
		return refund(x)
	}
	x = price(x + 1)
	x = tax(x)
	return Coupon(x)
}
