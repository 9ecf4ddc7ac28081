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

/// Each line is a frame, its package, its library, and whether it is the runtime's, a library's or the service's own.
const ORIGINS: &str = r"
com.fasterxml.jackson.databind.ser.BeanSerializer.serialize => com.fasterxml.jackson.databind.ser, com.fasterxml.jackson, library
org.apache.commons.lang3.StringUtils.join => org.apache.commons.lang3, org.apache.commons.lang3, library
org.apache.catalina.core.StandardHostValve.invoke => org.apache.catalina.core, org.apache.catalina, library
com.google.gson.Gson.toJson => com.google.gson, com.google.gson, library
com.github.luben.zstd.Zstd.compress => com.github.luben.zstd, com.github.luben.zstd, library
org.yaml.snakeyaml.scanner.ScannerImpl.<init> => org.yaml.snakeyaml.scanner, org.yaml.snakeyaml, library
com.acme.shaded.com.google.common.base.Joiner.on => com.acme.shaded.com.google.common.base, com.google.common, library
io/netty/channel/Channel.write => io.netty.channel, io.netty, library
javax.servlet.http.HttpServlet.service => javax.servlet.http, javax.servlet, library
java.util.regex.Pattern$Slice.match => java.util.regex, JDK, runtime
io.acme.shop.cart.Cart$$Lambda$12.0x0000000800c0b000.run => io.acme.shop.cart, io.acme.shop, own
net.acme.Cart.add => net.acme, net.acme, own
maps.Tiles.fetch => maps, maps, own
image.resize.Scaler.<init> => image.resize, image, own
time.Time.now|Time.java => time, time, own
net.Server.run => net, net, own
Busy.main => (default package), (default package), own
itable stub => JDK, JDK, runtime
oopDesc* PSPromotionManager::copy_to_survivor_space<false>(oopDesc*) => JDK, JDK, runtime
Node::dominates|libjvm.so => Node, JDK, runtime
System.Private.CoreLib!System.Threading.Thread.Sleep(int32) => System.Threading, .NET, runtime
Newtonsoft.Json.Linq.JToken.Parse => Newtonsoft.Json.Linq, Newtonsoft.Json, library
Acme.Shop.Cart..ctor => Acme.Shop, Acme, own
net/http.(*conn).serve => net/http, Go, runtime
io.copyBuffer => io, Go, runtime
io.discard.ReadFrom => io, Go, runtime
time.Time.appendFormat => time, Go, runtime
sort.reverse.Less => sort, Go, runtime
maps.Keys.func1 => maps, Go, runtime
sync.OnceFunc.func1.1 => sync, Go, runtime
net.Dial.(*Dialer).dial.func2 => net, Go, runtime
slices.SortFunc[go.shape.[]github.com/acme/shop.Item] => slices, Go, runtime
aeshashbody|runtime/asm_amd64.s => runtime, Go, runtime
github.com/goccy/go-json/internal/encoder.Compile => github.com/goccy/go-json/internal/encoder, github.com/goccy/go-json, library
github.com/rare/lib/v2/x.F|github.com/rare/lib/v2@v2.1.0/x/f.go => github.com/rare/lib/v2/x, github.com/rare/lib, library
gopkg.in/yaml%2ev3.(*parser).parse => gopkg.in/yaml.v3, gopkg.in/yaml, library
github.com/acme/shop/cart.Add|github.com/acme/shop/cart/add.go => github.com/acme/shop/cart, github.com/acme/shop, own
shop/internal/cart.Add.func1 => shop/internal/cart, shop, own
main.work.func1.2 => main, main, own
send|/opt/venv/lib/python3.12/site-packages/requests/sessions.py => requests.sessions, requests, library
send|requests/sessions.py => requests.sessions, requests, library
loads|C:\Python312\Lib\json\__init__.py => json, Python, runtime
_load_unlocked|<frozen importlib._bootstrap> => importlib._bootstrap, Python, runtime
add|/srv/app/shop/cart.py => shop.cart, shop, own
get|file:///app/node_modules/a/node_modules/lodash/get.js => lodash, lodash, library
parse|/app/node_modules/.pnpm/@babel+core@7.0.0/node_modules/@babel/core/lib/parse.cjs => @babel/core, @babel/core, library
JS:^processTimers node:internal/timers:497 => node:timers, Node, runtime
RegExp: ^[a-z.]+/x\.js => V8, Node, runtime
LazyCompile:*fib /usr/src/app/main.js:1 => /usr/src/app, /usr/src/app, own
<serde_json::de::Deserializer<R> as serde::Deserializer>::deserialize_any => serde_json::de, serde_json, library
std::io::Write::write_all => std::io, Rust, runtime
void std::vector<int>::push_back(int const&) => std, C++, runtime
shop::cart::Cart::add(std::string) => shop::cart, shop, own
Handler::run => Handler, Handler, own
ssl_read|/usr/lib/libssl.so.3 => libssl, libssl, library
[libc-2.31.so] => libc, libc, runtime
pthread_cond_signal@@GLIBC_2.3.2 => libc, libc, runtime
unknown => (unknown), (unknown), library
price|libshop.so => libshop, libshop, own
parse => (unknown), (unknown), own
";

#[test]
fn a_frame_tells_its_package_and_library() {
    for line in ORIGINS.trim().lines() {
        let (text, _) = line.split_once(" => ").unwrap();
        let stack = stack(text);
        let frame = &stack.frames()[0];
        let whose = match (is_runtime(frame), own(text).is_empty()) {
            (true, _) => "runtime",
            (false, true) => "library",
            (false, false) => "own",
        };
        assert_eq!(format!("{text} => {}, {}, {whose}", package_of(frame), library_of(frame)), line);
    }
}

#[test]
fn a_class_is_not_taken_for_a_function_of_gos() {
    let rules = AppFrames::default().of("shop");
    assert!(rules.has_class("maps.Tile") && !rules.has_name("maps.Keys"));
    assert!(!rules.has_class("io.netty.buffer.PoolChunk") && !rules.has_class("java.util.HashMap$Node"));
}

#[test]
fn what_a_script_calls_in_v8_is_not_the_programs() {
    assert_eq!(own("(root);check|file:///app/a.cjs;replace;RegExp: a.b"), ["check"]);
}

#[test]
fn a_runtimes_time_goes_to_the_library_that_asked_for_it() {
    let charged = |folded: &str| {
        let library = Libraries::new(AppFrames::default().of("shop")).of(&stack(folded)).pop().unwrap();
        format!("{} {}", library.name, library.owner)
    };
    let json = "java.lang.Thread.run;com.shop.Cart.save;com.google.gson.Gson.toJson";
    assert_eq!(charged(&format!("{json};scala.List.map;java.lang.String.concat;memcpy")), "com.google.gson library");
    assert_eq!(charged(&format!("{json};com.shop.Item.name")), "com.shop own");
    assert_eq!(charged("com.shop.Cart.save;java.io.File.length;stat"), "JDK runtime");
    assert_eq!(charged("start_thread;thread_native_entry;WorkerThread::run;memset"), "JDK runtime");
    assert_eq!(charged("save|/app/cart.js;stringify"), "Node runtime");
    assert_eq!(charged("main;parse;malloc"), "libc runtime");
    assert_eq!(charged("main;parse"), "(own code) own");
}
