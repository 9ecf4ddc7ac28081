//! The names and files of runtimes and well-known libraries.

use std::sync::LazyLock;

use foldhash::HashSet;

/// A list of words, separated by white space.
pub(super) struct Words(LazyLock<HashSet<&'static str>>);

impl Words {
    pub(super) fn contains(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

macro_rules! words {
    ($text:literal) => {
        Words(LazyLock::new(|| $text.split_whitespace().collect()))
    };
}

#[rustfmt::skip]
pub(super) const LIBRARY_PREFIXES: &[&str] = &[
    // JVM runtimes and languages
    "java.", "javax.", "jakarta.", "jdk.", "sun.", "com.sun.", "jrockit.", "com.ibm.", "openj9.", "scala.", "kotlin.",
    "kotlinx.", "groovy.", "org.codehaus.", "clojure.", "android.", "androidx.", "com.android.", "dalvik.", "libcore.",
    // JVM servers, frameworks and drivers
    "akka.", "ch.qos.", "com.amazonaws.", "com.bea.", "com.datastax.", "com.fasterxml.", "com.github.benmanes.",
    "com.google.", "com.hazelcast.", "com.lmax.", "com.mchange.", "com.microsoft.sqlserver.", "com.mongodb.",
    "com.mysql.", "com.oracle.", "com.rabbitmq.", "com.zaxxer.", "datadog.", "feign.", "io.agroal.", "io.grpc.",
    "io.lettuce.", "io.micrometer.", "io.micronaut.", "io.netty.", "io.opentelemetry.", "io.pyroscope.", "io.quarkus.",
    "io.reactivex.", "io.undertow.", "io.vertx.", "net.bytebuddy.", "net.sf.cglib.", "okhttp3.", "okio.",
    "one.profiler.", "oracle.", "org.apache.", "org.aspectj.", "org.eclipse.", "org.glassfish.", "org.h2.",
    "org.hibernate.", "org.jboss.", "org.jooq.", "org.junit.", "org.mariadb.", "org.postgresql.", "org.quartz.",
    "org.slf4j.", "org.springframework.", "org.xnio.", "reactor.", "redis.clients.", "retrofit2.", "software.amazon.",
    "tools.jackson.", "weblogic.", "co.elastic.", "com.alibaba.", "com.atomikos.", "com.azure.", "com.netflix.",
    "com.sleepycat.", "com.squareup.", "io.dropwizard.", "io.github.resilience4j.", "io.helidon.", "io.javalin.",
    "io.ktor.", "io.r2dbc.", "io.smallrye.", "net.spy.", "org.asynchttpclient.", "org.elasticsearch.", "org.hsqldb.",
    "org.jdbi.", "org.jgroups.", "org.mybatis.", "org.redisson.", "org.sqlite.", "org.vibur.", "stormpot.",
    // .NET
    "System.", "Microsoft.", "Interop", "Newtonsoft.",
    // Go. The names with a bracket or a capital keep Java's `io.` and `net.` packages out.
    "archive/", "bufio.", "bytes.", "compress/", "container/", "context.", "crypto.", "crypto/", "database/sql",
    "encoding/", "errors.", "fmt.", "go.opentelemetry.io/", "go.uber.org/", "golang.org/", "google.golang.org/", "hash/",
    "html/", "internal/", "io.(", "io.Copy", "io.Read", "io.Write", "io.copy", "io/", "log.", "log/", "maps.", "math.",
    "math/", "mime/", "net.(", "net/", "os.", "os/", "path/", "reflect.", "regexp.", "regexp/", "runtime.", "runtime/",
    "slices.", "sort.", "strconv.", "strings.", "sync.", "sync/", "syscall.", "testing.", "text/", "time.", "unicode/",
    "vendor/",
    // The C library, its loader and its maths
    "__", "_IO_", "_dl_", "_int_", "_itoa", "_nss_", "_start", "_Unwind_", "epoll_", "futex_", "gaih_", "lll_",
    "malloc_", "posix_", "pthread_", "sched_", "sem_", "start_thread", "tcache_",
    // C++ and Rust, and allocators
    "std::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "tokio::", "<tokio::", "hashbrown::", "<hashbrown::",
    "boost::", "absl::", "operator new", "operator delete", "tcmalloc::", "je_", "mi_", "_mi_",
    // Frames with no name, and V8's stand-ins
    "[", "0x", "(garbage collector)", "(program)", "(idle)", "(root)",
];

/// Native code of a runtime. The native frames that follow one of these on a stack are the runtime's too.
#[rustfmt::skip]
pub(super) const RUNTIME_PREFIXES: &[&str] = &[
    // HotSpot: where its threads start, how Java calls it, and its stubs
    "thread_native_entry", "java_start", "JavaMain", "ThreadJavaMain", "JLI_", "JNI_", "jni_", "JVM_", "Java_java_",
    "Java_jdk_", "Java_sun_", "Unsafe_", "JavaCalls::", "JavaThread::", "call_stub", "Interpreter", "itable stub",
    "vtable stub", "I2C/C2I", "StubRoutines", "jbyte_", "jshort_", "jint_", "jlong_", "arrayof_", "oop_arraycopy",
    "oop_disjoint_",
    // HotSpot: its busiest classes, for stacks that have lost their roots
    "os::", "SharedRuntime::", "OptoRuntime::", "Runtime1::", "ObjectMonitor::", "ObjectSynchronizer::", "Parker::",
    "PlatformEvent::", "MemAllocator::", "InstanceKlass::", "TypeArrayKlass::", "ObjArrayKlass::", "CompileBroker::",
    "C2Compiler::", "PhaseChaitin::", "PhaseIdealLoop::", "PhaseIterGVN::", "PhaseLive::", "VMThread::", "G1ParScan",
    "G1CM", "G1Concurrent", "G1Collected", "G1RemSet", "G1Scan", "PSPromotionManager::", "ParallelTaskTerminator::",
    "Shenandoah", "ZBarrier", "ZMark", "SpinPause", "OopOopIterate", "AccessInternal::",
    // CPython, Ruby, Node and .NET
    "_Py", "Py_", "PyEval_", "PyObject_", "pymain_", "rb_vm_", "vm_exec", "ruby_run_node", "v8::", "node::",
    "Builtins_", "coreclr_", "WKS::", "SVR::",
];

/// The C library's functions that no prefix covers.
pub(super) static C_FUNCTIONS: Words = words!(
    "abort accept accept4 access aligned_alloc asprintf atan atan2 atof atoi bcmp bind brk bsearch calloc cfree
    clock_gettime clock_nanosleep clone clone3 close connect cos dlopen dlsym execve exit exp exp2 fclose fcntl fcntl64
    fdatasync fflush fgets fmod fopen fopen64 fork fprintf fputc fputs fread free fseek fstat fstat64 fstatat fsync
    fwrite getaddrinfo getc getdelim getdents64 getenv getline getpid getrandom getrusage getsockopt gettimeofday gmtime_r
    ioctl listen localtime localtime_r log log10 log2 lseek lseek64 lstat madvise malloc memalign memchr memcmp memcpy
    memmem memmove mempcpy memrchr memset mktime mmap mmap64 mprotect mremap msort_with_tmp munmap nanosleep open open64
    openat pause poll pow ppoll pread pread64 printf pselect putc puts pwrite pwrite64 qsort qsort_r raise rand rand_r
    random random_r read readdir readdir64 readv realloc recv recvfrom recvmsg regexec sbrk select send sendfile
    sendfile64 sendmsg sendto setsockopt sigaction sigprocmask sigtimedwait sigwait sin sincos sleep snprintf socket
    sprintf sqrt sscanf stat stat64 stpcpy strcasecmp strcat strchr strchrnul strcmp strcpy strcspn strdup strftime strlen
    strncasecmp strncmp strncpy strnlen strrchr strspn strstr strtod strtok strtol strtoul syscall sysmalloc tan tanh
    unlink unlink_chunk usleep vfprintf vsnprintf wait4 waitpid write writev"
);

/// Shared objects of the system and of runtimes, up to the first dot or dash of their names.
pub(super) static SYSTEM_MODULES: Words = words!(
    "ld libasyncProfiler libc libclrjit libcoreclr libcrypto libdl libgcc_s libgomp libjava libjemalloc libjimage libjli
    libjvm libm libmanagement libnet libnio libnode libpthread libpython2 libpython3 libresolv librt libruby libssl
    libstdc++ libc++ libtcmalloc libverify libz libzip libzstd linux"
);

#[rustfmt::skip]
pub(super) const LIBRARY_PATHS: &[&str] = &[
    "/lib/python", "/lib64/python", "site-packages/", "dist-packages/", "site-packages\\", "\\Lib\\", "<frozen ",
    "node_modules/", "node:", "/lib/ruby/", "/gems/", "/pkg/mod/", "/rustc/", "/.cargo/registry/", "/usr/include/",
    "/sysdeps/",
];

/// Python's own packages and the commonest others. py-spy gives a file's path from its top package down.
pub(super) static PYTHON_PACKAGES: Words = words!(
    "asyncio collections compression concurrent ctypes curses dbm email encodings html http importlib json logging
    multiprocessing pathlib re sqlite3 string sysconfig tkinter tomllib unittest urllib wsgiref xml xmlrpc zipfile
    zoneinfo
    aiohttp anyio asgiref billiard boto3 botocore celery django fastapi flask gevent greenlet grpc gunicorn httpcore httpx
    jinja2 kombu numpy pandas psycopg psycopg2 pydantic pymongo pymysql pyroscope redis requests scipy sklearn sqlalchemy
    starlette torch tornado twisted urllib3 uvicorn waitress werkzeug yaml
    bottle cheroot cherrypy falcon psycopg_pool"
);

/// The single files of Python's own library. A program's own top-level file with such a name would hide them, so it has none.
pub(super) static PYTHON_MODULES: Words = words!(
    "_bootstrap _collections_abc _compression _pydatetime _pydecimal _strptime _threading_local _weakrefset abc argparse
    ast base64 bisect bz2 calendar codecs configparser contextlib contextvars copy copyreg csv dataclasses datetime
    decimal difflib dis enum fnmatch fractions ftplib functools genericpath gettext glob gzip hashlib heapq hmac imaplib
    inspect io ipaddress linecache locale lzma mimetypes ntpath numbers operator os pathlib pickle pkgutil platform
    posixpath pprint queue random reprlib runpy sched secrets selectors shelve shlex shutil signal smtplib socket
    socketserver sre_compile sre_parse ssl statistics string struct subprocess tarfile tempfile textwrap threading timeit
    tokenize traceback tracemalloc typing uuid warnings weakref zipfile zipimport"
);
