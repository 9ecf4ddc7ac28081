// Keeps a quarter of a core busy. A line of input starts a profile with that path, and an empty one ends it.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"syscall"
	"time"
)

func work() int {
	counts := map[string]int{}
	for number := 0; number < 2000; number++ {
		counts[fmt.Sprint("key", number*31%997)]++
	}
	return len(counts)
}

func pace() {
	start := time.Now()
	for work() > 0 {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		if ahead := used*4 - time.Since(start); ahead > 100*time.Millisecond {
			time.Sleep(ahead)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	go pace()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		if lines.Text() == "" {
			pprof.StopCPUProfile()
			continue
		}
		file, err := os.Create(lines.Text())
		check(err)
		check(pprof.StartCPUProfile(file))
	}
}
