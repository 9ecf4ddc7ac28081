package main

import "github.com/shopspring/decimal"

var (
	tax        = decimal.RequireFromString("1.07")
	commission = decimal.RequireFromString("0.125")
)

func invoice(request int) int {
	return len(grossTotal(bookings[request].Nights).StringFixed(2))
}

func grossTotal(nights []Night) (total decimal.Decimal) {
	for _, night := range nights {
		total = total.Add(decimal.New(night.Cents, -2).Mul(tax).Round(2))
	}
	return total
}

func exchange(request int) (length int) {
	for _, night := range bookings[request].Nights {
		length += len(convert(night.Cents, 0.8+float64(request)/1000))
	}
	return length
}

func convert(cents int64, rate float64) string {
	return decimal.New(cents, -2).Mul(decimal.NewFromFloat(rate)).StringFixed(2)
}

func payout(request int) int {
	return int(hotelShare(bookings[request].Nights).IntPart())
}

func hotelShare(nights []Night) (share decimal.Decimal) {
	for _, night := range nights {
		net := decimal.New(night.Cents, -2).Div(tax)
		share = share.Add(net.Sub(net.Mul(commission)).Round(2))
	}
	return share
}
