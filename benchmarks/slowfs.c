/* slowfs: a read-only mirror of a folder in which every request waits, like a network file system.
 *
 *   slowfs SOURCE MOUNTPOINT MICROSECONDS MB_PER_SECOND COUNTERS
 *
 * It stays in the foreground; mounts.py builds, starts and stops it. COUNTERS is a file of four
 * 64-bit numbers: the requests and the bytes served, the requests waiting now, and the most that
 * ever waited at once. MB_PER_SECOND is 0 for a link without a limit.
 *
 * Checked with libfuse 3.18. Debian 12's 3.14 serialises look-ups within a folder, which NFS does not.
 * Requests are served in parallel and the kernel caches answers as an NFS client does,
 * so a fresh mount is a cold start. Stopping the process makes a dead server.
 */
#define FUSE_USE_VERSION 312
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int source;
static struct timespec delay;
static struct { _Atomic uint64_t requests, bytes, waiting, most; } *counters;
static long megabytes_per_second;

static void wait_round_trip(void) {
    counters->requests++;
    uint64_t waiting = ++counters->waiting;
    if (waiting > counters->most) counters->most = waiting;
    nanosleep(&delay, NULL);
    counters->waiting--;
}

/* All reads share one link, and queue for it. */
static void wait_transfer(size_t size) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static long long free_at;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long long now = time.tv_sec * 1000000000LL + time.tv_nsec;
    pthread_mutex_lock(&lock);
    long long end = free_at = (free_at > now ? free_at : now) + size * 1000 / megabytes_per_second;
    pthread_mutex_unlock(&lock);
    time = (struct timespec){end / 1000000000, end % 1000000000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }

static void *on_init(struct fuse_conn_info *conn, struct fuse_config *config) {
    config->use_ino = config->kernel_cache = 1;
    config->entry_timeout = config->attr_timeout = config->negative_timeout = 60;
    conn->want |= conn->capable & (FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_ASYNC_READ);
    conn->want &= ~FUSE_CAP_READDIRPLUS_AUTO; /* a listing brings attributes along, as NFS's READDIRPLUS does */
    conn->max_background = conn->congestion_threshold = 64;
    return NULL;
}

static int on_getattr(const char *path, struct stat *st, struct fuse_file_info *file) {
    wait_round_trip();
    return fstatat(source, relative(path), st, AT_SYMLINK_NOFOLLOW) ? -errno : 0;
}

static int on_readlink(const char *path, char *target, size_t size) {
    wait_round_trip();
    ssize_t length = readlinkat(source, relative(path), target, size - 1);
    if (length < 0) return -errno;
    target[length] = 0;
    return 0;
}

static int on_open(const char *path, struct fuse_file_info *file) {
    wait_round_trip();
    int fd = openat(source, relative(path), O_RDONLY);
    file->fh = fd;
    return fd < 0 ? -errno : 0;
}

static int on_read(const char *path, char *buffer, size_t size, off_t offset, struct fuse_file_info *file) {
    wait_round_trip();
    if (megabytes_per_second) wait_transfer(size);
    ssize_t count = pread(file->fh, buffer, size, offset);
    if (count < 0) return -errno;
    counters->bytes += count;
    return count;
}

static int on_release(const char *path, struct fuse_file_info *file) { return close(file->fh); }

static int on_readdir(const char *path, void *buffer, fuse_fill_dir_t fill, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags) {
    wait_round_trip();
    int fd = openat(source, relative(path), O_RDONLY | O_DIRECTORY);
    if (fd < 0) return -errno;
    DIR *dir = fdopendir(fd);
    for (struct dirent *entry; (entry = readdir(dir));) {
        struct stat st;
        if (!fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW)) fill(buffer, entry->d_name, &st, 0, FUSE_FILL_DIR_PLUS);
    }
    return closedir(dir);
}

int main(int argc, char **argv) {
    static const struct fuse_operations operations = {
        .init = on_init, .getattr = on_getattr, .readlink = on_readlink, .open = on_open,
        .read = on_read, .release = on_release, .readdir = on_readdir,
    };
    if (argc != 6) return fprintf(stderr, "usage: slowfs SOURCE MOUNTPOINT MICROSECONDS MB_PER_SECOND COUNTERS\n"), 2;
    if ((source = open(argv[1], O_RDONLY | O_DIRECTORY)) < 0) return perror(argv[1]), 1;
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[5], O_RDWR), 0);
    if (counters == MAP_FAILED) return perror(argv[5]), 1;
    megabytes_per_second = atol(argv[4]);
    long microseconds = atol(argv[3]);
    delay = (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000};
    char *options[] = {argv[0], argv[2], "-f", "-o", "ro,max_threads=128"};
    return fuse_main(5, options, &operations, NULL);
}
