// A small order service's request loop, profiled with pprof. The variable `extra`, set at link
// time, makes a second build in which checksum reads a part of its input twice.
package main

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"os"
	"regexp"
	"runtime/pprof"
	"sort"
	"strconv"
	"time"
)

// extra is the percentage of work added to checksum.
var extra = "0"

type item struct {
	Name  string
	Price int
}

var namePattern = regexp.MustCompile(`^item-[0-9]+(-[a-z]+)*$`)

func makeOrder(random *rand.Rand) []item {
	order := make([]item, 50+random.Intn(200))
	for i := range order {
		order[i] = item{fmt.Sprintf("item-%d-blue-large", random.Intn(100000)), random.Intn(10000)}
	}
	return order
}

func validate(order []item) (valid int) {
	for _, each := range order {
		if namePattern.MatchString(each.Name) {
			valid++
		}
	}
	return valid
}

//go:noinline
func checksum(data []byte, percent int) (sum uint64) {
	for i := range 2 * len(data) * (100 + percent) / 100 {
		sum = sum*1099511628211 ^ uint64(data[i%len(data)])
	}
	return sum
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	percent, err := strconv.Atoi(extra)
	must(err)
	length, err := time.ParseDuration(os.Args[2])
	must(err)
	file, err := os.Create(os.Args[1])
	must(err)
	var packed bytes.Buffer
	packer, err := flate.NewWriter(&packed, flate.DefaultCompression)
	must(err)
	random := rand.New(rand.NewSource(time.Now().UnixNano()))
	must(pprof.StartCPUProfile(file))
	defer pprof.StopCPUProfile()
	for start := time.Now(); time.Since(start) < length; {
		text, err := json.Marshal(makeOrder(random))
		must(err)
		var order []item
		must(json.Unmarshal(text, &order))
		sort.Slice(order, func(a, b int) bool { return order[a].Price < order[b].Price })
		packed.Reset()
		packer.Reset(&packed)
		_, err = packer.Write(text)
		must(err)
		must(packer.Close())
		fmt.Fprint(&packed, validate(order), checksum(text, percent))
	}
}
