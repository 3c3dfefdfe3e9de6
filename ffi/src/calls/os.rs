/// The OS-runtime calls that are recorded. To hook another, add a row.
///
/// A row starts with its shape:
/// - `plain`: time the real call.
/// - `variadic`: the same, for a function whose last argument is optional.
/// - `lock[try]`: call `try` first, and record nothing if the lock was free.
/// - `signal`: time the real call only if the condition has a waiter.
/// - `special`: the hook is written out in the library's hooks/osrt.
///
/// An argument's name can say what the call is about, which is then recorded: `fd`, `path`, `host`, `file`,
/// `polled`, `readable`, `lock`, `condition`, `semaphore` or `barrier`.
///
/// `as name` files a fortified or versioned entry point under the name that the programmer wrote.
#[macro_export]
macro_rules! os_calls {
    ($consumer:ident) => {
        $consumer! {
            // Files
            variadic open(path: Text, flags: i32, mode: u32) -> i32;
            variadic open64(path: Text, flags: i32, mode: u32) -> i32;
            variadic openat(dir: i32, path: Text, flags: i32, mode: u32) -> i32;
            variadic openat64(dir: i32, path: Text, flags: i32, mode: u32) -> i32;
            plain __open_2(path: Text, flags: i32) -> i32 as open;
            plain __open64_2(path: Text, flags: i32) -> i32 as open64;
            plain __openat_2(dir: i32, path: Text, flags: i32) -> i32 as openat;
            plain __openat64_2(dir: i32, path: Text, flags: i32) -> i32 as openat64;
            plain creat(path: Text, mode: u32) -> i32;
            plain creat64(path: Text, mode: u32) -> i32;
            plain close(fd: i32) -> i32;
            plain read(fd: i32, buffer: Ptr, len: usize) -> isize;
            plain __read_chk(fd: i32, buffer: Ptr, len: usize, room: usize) -> isize as read;
            plain write(fd: i32, buffer: Ptr, len: usize) -> isize;
            plain pread(fd: i32, buffer: Ptr, len: usize, offset: i64) -> isize;
            plain pread64(fd: i32, buffer: Ptr, len: usize, offset: i64) -> isize;
            plain __pread_chk(fd: i32, buffer: Ptr, len: usize, offset: i64, room: usize) -> isize as pread;
            plain __pread64_chk(fd: i32, buffer: Ptr, len: usize, offset: i64, room: usize) -> isize as pread64;
            plain pwrite(fd: i32, buffer: Ptr, len: usize, offset: i64) -> isize;
            plain pwrite64(fd: i32, buffer: Ptr, len: usize, offset: i64) -> isize;
            plain readv(fd: i32, parts: Ptr, count: i32) -> isize;
            plain writev(fd: i32, parts: Ptr, count: i32) -> isize;
            plain preadv(fd: i32, parts: Ptr, count: i32, offset: i64) -> isize;
            plain preadv64(fd: i32, parts: Ptr, count: i32, offset: i64) -> isize;
            plain pwritev(fd: i32, parts: Ptr, count: i32, offset: i64) -> isize;
            plain pwritev64(fd: i32, parts: Ptr, count: i32, offset: i64) -> isize;
            plain preadv2(fd: i32, parts: Ptr, count: i32, offset: i64, flags: i32) -> isize;
            plain preadv64v2(fd: i32, parts: Ptr, count: i32, offset: i64, flags: i32) -> isize;
            plain pwritev2(fd: i32, parts: Ptr, count: i32, offset: i64, flags: i32) -> isize;
            plain pwritev64v2(fd: i32, parts: Ptr, count: i32, offset: i64, flags: i32) -> isize;
            plain sendfile(to: i32, from: i32, offset: Ptr, len: usize) -> isize;
            plain sendfile64(to: i32, from: i32, offset: Ptr, len: usize) -> isize;
            plain splice(from: i32, from_offset: Ptr, to: i32, to_offset: Ptr, len: usize, flags: u32) -> isize;
            plain copy_file_range(from: i32, from_offset: Ptr, to: i32, to_offset: Ptr, len: usize, flags: u32) -> isize;
            plain fsync(fd: i32) -> i32;
            plain fdatasync(fd: i32) -> i32;
            plain syncfs(fd: i32) -> i32;
            plain ftruncate(fd: i32, len: i64) -> i32;
            plain ftruncate64(fd: i32, len: i64) -> i32;
            plain fallocate(fd: i32, mode: i32, offset: i64, len: i64) -> i32;
            plain fallocate64(fd: i32, mode: i32, offset: i64, len: i64) -> i32;
            plain posix_fallocate(fd: i32, offset: i64, len: i64) -> i32;
            plain posix_fallocate64(fd: i32, offset: i64, len: i64) -> i32;
            plain flock(fd: i32, operation: i32) -> i32;
            plain lockf(fd: i32, command: i32, len: i64) -> i32;
            plain lockf64(fd: i32, command: i32, len: i64) -> i32;
            variadic fcntl(fd: i32, command: i32, argument: usize) -> i32;
            variadic fcntl64(fd: i32, command: i32, argument: usize) -> i32;
            variadic ioctl(fd: i32, request: usize, argument: usize) -> i32;
            plain stat(path: Text, out: Ptr) -> i32;
            plain stat64(path: Text, out: Ptr) -> i32;
            plain lstat(path: Text, out: Ptr) -> i32;
            plain lstat64(path: Text, out: Ptr) -> i32;
            plain fstat(fd: i32, out: Ptr) -> i32;
            plain fstat64(fd: i32, out: Ptr) -> i32;
            plain fstatat(dir: i32, path: Text, out: Ptr, flags: i32) -> i32;
            plain fstatat64(dir: i32, path: Text, out: Ptr, flags: i32) -> i32;
            plain statx(dir: i32, path: Text, flags: i32, mask: u32, out: Ptr) -> i32;
            plain __xstat(version: i32, path: Text, out: Ptr) -> i32 as stat;
            plain __xstat64(version: i32, path: Text, out: Ptr) -> i32 as stat64;
            plain __lxstat(version: i32, path: Text, out: Ptr) -> i32 as lstat;
            plain __lxstat64(version: i32, path: Text, out: Ptr) -> i32 as lstat64;
            plain __fxstat(version: i32, fd: i32, out: Ptr) -> i32 as fstat;
            plain __fxstat64(version: i32, fd: i32, out: Ptr) -> i32 as fstat64;
            plain access(path: Text, mode: i32) -> i32;
            plain mkdir(path: Text, mode: u32) -> i32;
            plain rmdir(path: Text) -> i32;
            plain unlink(path: Text) -> i32;
            plain unlinkat(dir: i32, path: Text, flags: i32) -> i32;
            plain rename(from: Text, to: Text) -> i32;
            plain renameat(from_dir: i32, from: Text, to_dir: i32, to: Text) -> i32;
            plain opendir(path: Text) -> Ptr;
            plain readdir(directory: Ptr) -> Ptr;
            plain readdir64(directory: Ptr) -> Ptr;
            plain pipe(fds: Ptr) -> i32;
            plain pipe2(fds: Ptr, flags: i32) -> i32;

            // Buffered files, whose reads and writes stay inside libc
            plain fopen(path: Text, mode: Text) -> Ptr;
            plain fopen64(path: Text, mode: Text) -> Ptr;
            plain fclose(file: Ptr) -> i32;
            plain fflush(file: Ptr) -> i32;
            plain fread(buffer: Ptr, size: usize, count: usize, file: Ptr) -> usize;
            plain __fread_chk(buffer: Ptr, room: usize, size: usize, count: usize, file: Ptr) -> usize as fread;
            plain fwrite(buffer: Ptr, size: usize, count: usize, file: Ptr) -> usize;
            plain fgets(buffer: Ptr, len: i32, file: Ptr) -> Ptr;
            plain __fgets_chk(buffer: Ptr, room: usize, len: i32, file: Ptr) -> Ptr as fgets;
            plain getline(line: Ptr, room: Ptr, file: Ptr) -> isize;
            plain getdelim(line: Ptr, room: Ptr, delimiter: i32, file: Ptr) -> isize;
            plain __getdelim(line: Ptr, room: Ptr, delimiter: i32, file: Ptr) -> isize as getdelim;

            // Sockets
            plain socket(domain: i32, kind: i32, protocol: i32) -> i32;
            plain socketpair(domain: i32, kind: i32, protocol: i32, fds: Ptr) -> i32;
            plain bind(fd: i32, address: Ptr, len: u32) -> i32;
            plain connect(fd: i32, address: Ptr, len: u32) -> i32;
            special listen(..) -> i32;
            plain accept(fd: i32, address: Ptr, len: Ptr) -> i32;
            plain accept4(fd: i32, address: Ptr, len: Ptr, flags: i32) -> i32;
            plain shutdown(fd: i32, how: i32) -> i32;
            plain send(fd: i32, buffer: Ptr, len: usize, flags: i32) -> isize;
            plain recv(fd: i32, buffer: Ptr, len: usize, flags: i32) -> isize;
            plain __recv_chk(fd: i32, buffer: Ptr, len: usize, room: usize, flags: i32) -> isize as recv;
            plain sendto(fd: i32, buffer: Ptr, len: usize, flags: i32, address: Ptr, address_len: u32) -> isize;
            plain recvfrom(fd: i32, buffer: Ptr, len: usize, flags: i32, address: Ptr, address_len: Ptr) -> isize;
            plain __recvfrom_chk(fd: i32, buffer: Ptr, len: usize, room: usize, flags: i32, address: Ptr, address_len: Ptr) -> isize as recvfrom;
            plain sendmsg(fd: i32, message: Ptr, flags: i32) -> isize;
            plain recvmsg(fd: i32, message: Ptr, flags: i32) -> isize;
            plain sendmmsg(fd: i32, messages: Ptr, count: u32, flags: i32) -> i32;
            plain recvmmsg(fd: i32, messages: Ptr, count: u32, flags: i32, timeout: Ptr) -> i32;
            plain getaddrinfo(host: Text, service: Text, hints: Ptr, out: Ptr) -> i32;

            // Polling
            plain poll(polled: Ptr, count: usize, timeout: i32) -> i32;
            plain __poll_chk(polled: Ptr, count: usize, timeout: i32, room: usize) -> i32 as poll;
            plain ppoll(polled: Ptr, count: usize, timeout: Ptr, mask: Ptr) -> i32;
            plain __ppoll_chk(polled: Ptr, count: usize, timeout: Ptr, mask: Ptr, room: usize) -> i32 as ppoll;
            plain select(count: i32, readable: Ptr, writable: Ptr, failed: Ptr, timeout: Ptr) -> i32;
            plain pselect(count: i32, readable: Ptr, writable: Ptr, failed: Ptr, timeout: Ptr, mask: Ptr) -> i32;
            plain epoll_ctl(epoll: i32, operation: i32, fd: i32, event: Ptr) -> i32;
            plain epoll_wait(epoll: i32, events: Ptr, count: i32, timeout: i32) -> i32;
            plain epoll_pwait(epoll: i32, events: Ptr, count: i32, timeout: i32, mask: Ptr) -> i32;
            plain epoll_pwait2(epoll: i32, events: Ptr, count: i32, timeout: Ptr, mask: Ptr) -> i32;

            // Sleeps, and waits for a signal
            plain sleep(seconds: u32) -> u32;
            plain usleep(microseconds: u32) -> i32;
            plain nanosleep(time: Ptr, left: Ptr) -> i32;
            plain clock_nanosleep(clock: i32, flags: i32, time: Ptr, left: Ptr) -> i32;
            plain sched_yield() -> i32;
            plain pause() -> i32;
            plain sigsuspend(mask: Ptr) -> i32;
            plain sigwait(set: Ptr, out: Ptr) -> i32;
            plain sigwaitinfo(set: Ptr, out: Ptr) -> i32;
            plain sigtimedwait(set: Ptr, out: Ptr, timeout: Ptr) -> i32;

            // Mutexes, rwlocks and barriers
            lock[pthread_mutex_trylock] pthread_mutex_lock(lock: Ptr) -> i32;
            lock[pthread_mutex_trylock] pthread_mutex_timedlock(lock: Ptr, deadline: Ptr) -> i32;
            plain pthread_mutex_clocklock(lock: Ptr, clock: i32, deadline: Ptr) -> i32;
            lock[pthread_rwlock_tryrdlock] pthread_rwlock_rdlock(lock: Ptr) -> i32;
            lock[pthread_rwlock_trywrlock] pthread_rwlock_wrlock(lock: Ptr) -> i32;
            plain pthread_rwlock_timedrdlock(lock: Ptr, deadline: Ptr) -> i32;
            plain pthread_rwlock_timedwrlock(lock: Ptr, deadline: Ptr) -> i32;
            plain pthread_rwlock_clockrdlock(lock: Ptr, clock: i32, deadline: Ptr) -> i32;
            plain pthread_rwlock_clockwrlock(lock: Ptr, clock: i32, deadline: Ptr) -> i32;
            lock[pthread_spin_trylock] pthread_spin_lock(lock: Ptr) -> i32;
            plain pthread_barrier_wait(barrier: Ptr) -> i32;

            // Condition variables, semaphores and futexes
            plain pthread_cond_wait(condition: Ptr, lock: Ptr) -> i32;
            plain pthread_cond_timedwait(condition: Ptr, lock: Ptr, deadline: Ptr) -> i32;
            plain pthread_cond_clockwait(condition: Ptr, lock: Ptr, clock: i32, deadline: Ptr) -> i32;
            signal pthread_cond_signal(condition: Ptr) -> i32;
            signal pthread_cond_broadcast(condition: Ptr) -> i32;
            plain sem_wait(semaphore: Ptr) -> i32;
            plain sem_post(semaphore: Ptr) -> i32;
            plain sem_timedwait(semaphore: Ptr, deadline: Ptr) -> i32;
            plain sem_clockwait(semaphore: Ptr, clock: i32, deadline: Ptr) -> i32;
            plain semop(id: i32, operations: Ptr, count: usize) -> i32;
            plain semtimedop(id: i32, operations: Ptr, count: usize, timeout: Ptr) -> i32;
            special syscall(..) -> isize as futex;

            // Memory
            plain mmap(address: Ptr, len: usize, protection: i32, flags: i32, fd: i32, offset: i64) -> Ptr;
            plain mmap64(address: Ptr, len: usize, protection: i32, flags: i32, fd: i32, offset: i64) -> Ptr;
            variadic mremap(address: Ptr, len: usize, new_len: usize, flags: i32, new_address: Ptr) -> Ptr;
            plain munmap(address: Ptr, len: usize) -> i32;
            plain mlock(address: Ptr, len: usize) -> i32;
            plain mprotect(address: Ptr, len: usize, protection: i32) -> i32;
            plain madvise(address: Ptr, len: usize, advice: i32) -> i32;
            plain msync(address: Ptr, len: usize, flags: i32) -> i32;
            plain mlockall(flags: i32) -> i32;

            // Threads and processes
            plain pthread_create(thread: Ptr, attributes: Ptr, start: Ptr, argument: Ptr) -> i32;
            plain pthread_join(thread: usize, out: Ptr) -> i32;
            plain pthread_timedjoin_np(thread: usize, out: Ptr, deadline: Ptr) -> i32;
            plain fork() -> i32;
            special posix_spawn(..) -> i32;
            special posix_spawnp(..) -> i32;
            special system(..) -> i32;
            special popen(..) -> Ptr;
            plain pclose(file: Ptr) -> i32;
            plain kill(pid: i32, signal: i32) -> i32;
            plain wait(status: Ptr) -> i32;
            plain waitpid(pid: i32, status: Ptr, options: i32) -> i32;
            plain wait3(status: Ptr, options: i32, usage: Ptr) -> i32;
            plain wait4(pid: i32, status: Ptr, options: i32, usage: Ptr) -> i32;
            plain waitid(kind: u32, id: u32, out: Ptr, options: i32) -> i32;
        }
    };
}
