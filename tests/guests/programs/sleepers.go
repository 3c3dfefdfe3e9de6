// Calls libc from many goroutines, which Go moves between threads and interrupts with signals.
package main

// #include <unistd.h>
import "C"

import (
	"fmt"
	"os/exec"
)

func main() {
	done := make(chan bool)
	for i := 0; i < 200; i++ {
		go func() {
			C.usleep(2000)
			done <- true
		}()
	}
	slept := 0
	for slept < 200 && <-done {
		slept++
	}
	fmt.Println("slept", slept, "times; the child gave", exec.Command("true").Run())
}
