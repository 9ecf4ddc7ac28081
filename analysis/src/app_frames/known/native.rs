//! Native code: the C library, the insides of runtimes, shared objects, C++ namespaces and Rust crates.

use super::Words;

/// The C library, its loader and its maths.
#[rustfmt::skip]
pub(crate) const C_PREFIXES: &[&str] = &[
    "__", "_IO_", "_dl_", "_int_", "_itoa", "_nss_", "_start", "_Unwind_", "epoll_", "futex_", "gaih_", "lll_",
    "malloc_", "posix_", "pthread_", "sched_", "sem_", "start_thread", "tcache_",
];

/// The C library's functions that no prefix covers.
pub(crate) static C_FUNCTIONS: Words = words!(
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

/// Libraries written in C, by how their functions' names start.
#[rustfmt::skip]
pub(crate) const C_LIBRARIES: &[(&str, &[&str])] = &[
    ("libjemalloc", &["je_", "_rjem_"]),
    ("libmimalloc", &["mi_", "_mi_"]),
    ("libssl", &["SSL_", "ssl3_", "tls13_"]),
    ("libcrypto", &["EVP_", "CRYPTO_", "OPENSSL_", "BN_", "ossl_", "aesni_", "sha256_block_", "sha512_block_"]),
    ("libzstd", &["ZSTD_", "HUF_", "FSE_"]),
    ("liblz4", &["LZ4_", "LZ4F_"]),
    ("libz", &["deflate_slow", "deflate_fast", "inflate_fast", "adler32_z", "crc32_z"]),
    ("libsqlite3", &["sqlite3"]),
    ("libcurl", &["Curl_", "curl_easy_", "curl_multi_"]),
    ("libuv", &["uv_run", "uv__"]),
    ("libpcre2", &["pcre2_"]),
];

#[rustfmt::skip]
pub(crate) const HOTSPOT_PREFIXES: &[&str] = &[
    // Where its threads start, how Java calls it, and its stubs
    "thread_native_entry", "java_start", "JavaMain", "ThreadJavaMain", "JLI_", "JNI_", "jni_", "JVM_", "Java_java_",
    "Java_jdk_", "Java_sun_", "Unsafe_", "JavaCalls::", "JavaThread::", "call_stub", "Interpreter", "itable stub",
    "vtable stub", "vtable chunks", "I2C/C2I", "StubRoutines", "jbyte_", "jshort_", "jint_", "jlong_", "arrayof_",
    "oop_arraycopy", "oop_disjoint_", "checkcast_arraycopy", "unsafe_arraycopy", "_new_array_", "_multianewarray", "_new_instance_Java",
    "_complete_monitor_", "_rethrow_Java", "g1_pre_barrier", "g1_post_barrier", "slow_subtype_check", "updateBytesCRC32",
    "updateBytesAdler32", "sha1_implCompress", "sha256_implCompress", "sha512_implCompress", "md5_implCompress",
    "ghash_processBlocks", "zero_blocks", "SafepointBlob", "DeoptimizationBlob", "UncommonTrapBlob", "ExceptionBlob",
    // What async-profiler puts where it could not walk a stack
    "unknown_Java", "not_walkable_", "unknown_not_Java", "no_Java_frame", "GC_active", "break_compiled",
    "break_interpreted", "break_deopt", "break_stack_range", "break_unwind", "java_frame_anchor",
    // Its busiest classes, for stacks that have lost their roots
    "os::", "SharedRuntime::", "OptoRuntime::", "Runtime1::", "ObjectMonitor::", "ObjectSynchronizer::", "Parker::",
    "PlatformEvent::", "MemAllocator::", "InstanceKlass::", "TypeArrayKlass::", "ObjArrayKlass::", "CompileBroker::",
    "C2Compiler::", "PhaseChaitin::", "PhaseIdealLoop::", "PhaseIterGVN::", "PhaseLive::", "PhaseCFG::", "PhaseCCP::",
    "PhaseGVN::", "PhaseIFG::", "PhaseOutput::", "PhaseMacroExpand::", "IndexSetIterator::", "LinearScanWalker::",
    "LIR_Assembler::", "LIRGenerator::", "ciEnv::", "ciTypeFlow::", "ciMethod::", "ciObjectFactory::", "CodeHeap::",
    "CodeCache::", "nmethod::", "VMThread::", "VM_G1", "VM_Parallel", "VM_Operation::", "G1ParScan", "G1CM",
    "G1Concurrent", "G1Collected", "G1RemSet", "G1Scan", "G1Evacuate", "G1FullGC", "G1Alloc", "G1BarrierSet",
    "G1DirtyCard", "G1Young", "PSPromotionManager::", "PSScavenge::", "PSParallelCompact::", "PSCardTable::",
    "ParMarkBitMap::", "ParCompactionManager::", "DefNewGeneration::", "GenCollectedHeap::", "SerialHeap::",
    "CollectedHeap::", "ParallelTaskTerminator::", "GCTaskThread::", "Shenandoah", "ZBarrier", "ZMark", "ZRelocat",
    "SpinPause", "OopOopIterate", "AccessInternal::", "ThreadLocalAllocBuffer::", "ObjAllocator::",
    "ObjArrayAllocator::", "SafepointSynchronize::", "SafepointMechanism::", "SystemDictionary::", "ClassFileParser::",
    "LinkResolver::", "Deoptimization::", "java_lang_", "JfrThreadSampl", "JfrStackTrace", "JfrRecorder", "JvmtiExport::",
];

pub(crate) const CPYTHON_PREFIXES: &[&str] =
    &["_Py", "Py_", "PyEval_", "PyObject_", "PyDict_", "PyList_", "PyLong_", "PyUnicode_", "PyNumber_", "pymain_"];
pub(crate) const RUBY_PREFIXES: &[&str] = &["rb_vm_", "vm_exec", "ruby_run_node"];
pub(crate) const NODE_PREFIXES: &[&str] = &["v8::", "node::", "Builtins_"];
pub(crate) const CLR_PREFIXES: &[&str] = &["coreclr_", "WKS::", "SVR::"];

/// Shared objects, up to the first dot or dash of their names.
pub(crate) static LIBC_OBJECTS: Words = words!("ld libc libdl libgcc_s libm libpthread libresolv librt linux");
pub(crate) static JDK_OBJECTS: Words =
    words!("libjava libjimage libjli libjvm libmanagement libnet libnio libverify libzip");
pub(crate) static LIBRARY_OBJECTS: Words = words!(
    "libasyncProfiler libbrotlidec libbrotlienc libbz2 libcrypto libcurl libexpat libffi libgomp libicui18n libicuuc
    libjemalloc libjpeg liblz4 liblzma libmimalloc libopenblas libpcre libpcre2 libpng16 libpq libprotobuf librdkafka
    librocksdb libsnappy libsnappyjava libsqlite3 libssl libtcmalloc libuv libxml2 libyaml libz libzstd"
);

/// The outermost namespaces of C++ libraries, and Rust crates.
pub(crate) static NAMESPACES: Words = words!(
    "Eigen Poco absl boost fmt folly google grpc grpc_core icu leveldb nlohmann rapidjson re2 rocksdb simdjson snappy
    spdlog tbb tcmalloc
    actix_http actix_rt actix_server actix_web aho_corasick anyhow arrow_array async_std axum base64 brotli bytes chrono
    crossbeam_channel crossbeam_deque crossbeam_epoch crossbeam_utils dashmap datafusion diesel flate2 futures
    futures_channel futures_core futures_executor futures_util h2 hashbrown httparse hyper hyper_util indexmap itertools
    memchr miniz_oxide mio nom parking_lot parking_lot_core parquet prost rand rand_chacha rand_core rayon rayon_core
    rdkafka regex regex_automata regex_syntax reqwest rusqlite rustls serde serde_core serde_json serde_yaml sha2
    smallvec sqlx sqlx_core sqlx_postgres tokio tokio_postgres tokio_rustls tokio_util tonic tower tower_http tracing
    tracing_core tracing_subscriber zstd"
);

/// The modules that tell Rust's `std` from that of C++.
pub(crate) static RUST_STD_MODULES: Words = words!(
    "alloc backtrace collections env f32 f64 ffi fs io net os panic panicking path process rt sync sys sys_common thread
    time"
);
