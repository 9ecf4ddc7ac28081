use tepui_schemas::FrameKind;

use super::*;

/// From `name|file;name;…`.
fn stack(folded: &str) -> Stack {
    let frame = |text: &str| {
        let (name, file) = text.split_once('|').unwrap_or((text, ""));
        Frame::new(name, file, 0, FrameKind::Unmarked)
    };
    Stack::new(folded.split(';').map(frame).collect())
}

fn own(folded: &str) -> Vec<String> {
    let (rules, stack) = (AppFrames::default(), stack(folded));
    rules.of("shop").frames(&stack).into_iter().map(|frame| frame.name().into()).collect()
}

#[test]
fn a_service_can_claim_or_disown_a_prefix() {
    let stack = stack("com.shop.Cart.add;com.shop.util.Retry.run;org.apache.kafka.Log.append;shop_hash");
    let rules = AppFrames(BTreeMap::from([
        ("*".into(), Prefixes { library: vec!["com.shop.util.".into()], ..Prefixes::default() }),
        ("broker".into(), Prefixes { app: vec!["org.apache.kafka.".into()], ..Prefixes::default() }),
        ("hasher".into(), Prefixes { app: vec!["shop_".into()], ..Prefixes::default() }),
    ]));
    let app = |rules: &AppFrames, service| rules.of(service).innermost(&stack).unwrap().name().to_owned();
    assert_eq!(app(&AppFrames::default(), "shop"), "com.shop.util.Retry.run");
    assert_eq!(app(&rules, "shop"), "com.shop.Cart.add");
    assert_eq!(app(&rules, "broker"), "org.apache.kafka.Log.append");
    assert_eq!(app(&rules, "hasher"), "shop_hash");
}

#[test]
fn the_c_library_is_not_the_programs() {
    assert_eq!(own("_start;__libc_start_main;main;parse;malloc;_int_malloc;sysmalloc"), ["main", "parse"]);
    assert_eq!(own("main;qsort;msort_with_tmp;by_price;strcmp@plt"), ["main", "by_price"]);
    assert_eq!(own("main;price|libshop.so;get_cached_stack|libc.so.6"), ["main", "price"]);
    assert_eq!(own("main;read|libshop.so.1"), ["main", "read"]);
}

#[test]
fn a_runtimes_native_code_is_not_the_programs() {
    assert_eq!(own("Busy.main;java.util.zip.Deflater.deflateBytes;deflate;longest_match"), ["Busy.main"]);
    assert_eq!(own("Busy.spin;os::javaTimeNanos;clock_gettime"), ["Busy.spin"]);
    assert_eq!(own("com.shop.Cart.add;_new_array_Java;CollectedHeap::array_allocate"), ["com.shop.Cart.add"]);
    assert!(own("start_thread;thread_native_entry;Thread::call_run;WorkerThread::run;trim_queue").is_empty());
    assert!(own("java;start_thread;java_start;GCTaskThread::run;/tmp/libsnappyjava.so").is_empty());
    assert!(own("main;Py_BytesMain;run_mod;_PyEval_EvalFrameDefault;long_add").is_empty());
    assert_eq!(own("main;Game::tick;PyObject_Call;long_add"), ["main", "Game::tick"]);
}

#[test]
fn pythons_library_is_not_the_programs() {
    let worker = "_bootstrap|threading.py;_worker|concurrent/futures/thread.py;__init__|shop/cart.py;read|shop/io.py";
    assert_eq!(
        own(&format!("{worker};loads|json/__init__.py;decode|/usr/lib/python3.11/json/decoder.py")),
        ["__init__", "read"]
    );
    assert_eq!(own("score (busy.py:6);uniform (random.py:520)"), ["score (busy.py:6)"]);
    assert_eq!(own("log|logging.py;info|logging/__init__.py"), ["log"]);
}

#[test]
fn bare_names_with_no_runtime_around_them_are_the_programs() {
    assert_eq!(own("Module._load;fib;shop::run"), ["Module._load", "fib", "shop::run"]);
    assert_eq!(own("main.work;github.com/a/b.F|/go/pkg/mod/github.com/a/b@v1.0.0/b.go"), ["main.work"]);
}
