// Maps the files that it is given, as a scanner or a profiler might, and waits. SIGQUIT ends it.
package main

import (
	"fmt"
	"log"
	"os"
	"syscall"
	"time"
)

func main() {
	for _, path := range os.Args[1:] {
		file, err := os.Open(path)
		if err != nil {
			log.Fatal(err)
		}
		if _, err := syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_READ, syscall.MAP_PRIVATE); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("ready")
	time.Sleep(time.Hour)
}
