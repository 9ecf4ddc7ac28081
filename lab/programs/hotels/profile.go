package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	samplesPerSecond = 2500
	ownerIsThread    = 0 // F_OWNER_TID
)

// startProfile starts runtime/pprof. Its timers fire at most once in a tick of the kernel, so 20,000 samples would
// take over a minute. Each thread therefore also gets SIGPROF from a perf clock, which has no such limit.
func startProfile(path string) (stop func()) {
	file := must(os.Create(path))
	runtime.SetCPUProfileRate(samplesPerSecond)
	check(pprof.StartCPUProfile(file))
	var clocks []int
	for _, task := range must(os.ReadDir("/proc/self/task")) {
		clocks = append(clocks, signalOnCPUTime(must(strconv.Atoi(task.Name()))))
	}
	return func() {
		for _, clock := range clocks {
			check(unix.Close(clock))
		}
		pprof.StopCPUProfile()
		check(file.Close())
	}
}

func signalOnCPUTime(thread int) int {
	event := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_SOFTWARE,
		Config: unix.PERF_COUNT_SW_TASK_CLOCK,
		Size:   uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Sample: 1e9 / samplesPerSecond,
		Bits:   unix.PerfBitExcludeKernel,
		Wakeup: 1,
	}
	clock := must(unix.PerfEventOpen(&event, thread, -1, -1, 0))
	owner := [2]int32{ownerIsThread, int32(thread)}
	if _, _, err := unix.Syscall(unix.SYS_FCNTL, uintptr(clock), unix.F_SETOWN_EX, uintptr(unsafe.Pointer(&owner))); err != 0 {
		panic(err)
	}
	must(unix.FcntlInt(uintptr(clock), unix.F_SETSIG, int(unix.SIGPROF)))
	must(unix.FcntlInt(uintptr(clock), unix.F_SETFL, unix.O_ASYNC))
	return clock
}
