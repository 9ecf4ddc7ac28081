// Serves seeded requests under runtime/pprof, and times each route. Arguments: SEED WARM_UP REQUESTS.
package main

import (
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

type route struct {
	name   string
	weight float64
	handle func(request int) int
}

var routes = []route{
	{"book", 516, book},
	{"exportBookings", 183, exportBookings},
	{"registerGuest", 39, registerGuest},
	{"invoice", 250, invoice},
	{"exchange", 275, exchange},
	{"payout", 277, payout},
	{"webhook", 25, webhook},
	{"checkClient", 270, checkClient},
	{"showReview", 290, showReview},
	{"confirm", 59, confirm},
	{"nearby", 217, nearby},
	{"vacancy", 167, vacancy},
	{"filterAmenities", 89, filterAmenities},
	{"calendar", 160, calendar},
	{"sitemap", 45, sitemap},
	{"logIn", 93, logIn},
}

var answered int

func main() {
	runtime.LockOSThread()
	random := rand.New(rand.NewSource(int64(must(strconv.Atoi(os.Args[1])))))
	var mix []int
	for i, route := range routes {
		for n := route.weight * 10 * (1 + 0.03*random.NormFloat64()); n > 0.5; n-- {
			mix = append(mix, i)
		}
	}
	serve(mix, random, must(strconv.Atoi(os.Args[2])))
	stop := startProfile("cpu.pb.gz")
	times := serve(mix, random, must(strconv.Atoi(os.Args[3])))
	stop()
	check(os.WriteFile("routes.tsv", []byte(times), 0o644))
}

// serve gives a line for each route, with its name, requests and CPU nanoseconds.
func serve(mix []int, random *rand.Rand, count int) string {
	requests, nanos := make([]int64, len(routes)), make([]int64, len(routes))
	now := threadTime()
	for range count {
		i := mix[random.Intn(len(mix))]
		answered += routes[i].handle(random.Intn(variants))
		before := now
		now = threadTime()
		requests[i]++
		nanos[i] += now - before
	}
	var lines strings.Builder
	for i, route := range routes {
		fmt.Fprintf(&lines, "%s\t%d\t%d\n", route.name, requests[i], nanos[i])
	}
	return lines.String()
}

func threadTime() int64 {
	var time unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &time))
	return time.Nano()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
