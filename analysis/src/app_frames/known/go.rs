//! Go's packages. A file's path tells a dependency in most profiles, so the modules here serve stacks with no files.

use super::Words;

/// The standard library's packages, each with those beneath it.
pub(crate) static STANDARD: Words = words!(
    "archive/tar archive/zip bufio bytes cmp compress container/heap container/list container/ring context crypto
    database/sql debug/dwarf debug/elf embed encoding errors expvar flag fmt go hash html image index/suffixarray
    internal io iter log maps math mime net os path reflect regexp runtime slices sort strconv strings sync syscall
    testing text time unicode unique vendor weak"
);

/// The exported types of its outermost packages whose methods are named as Java's are. Others have a `(*Type)`.
pub(crate) static VALUE_TYPES: Words = words!(
    "crypto.Hash embed.FS expvar.Func image.Point image.Rectangle image.YCbCrSubsampleRatio mime.WordEncoder net.Flags
    net.HardwareAddr net.IP net.IPMask net.InvalidAddrError net.UnknownNetworkError reflect.ChanDir reflect.Kind
    reflect.Method reflect.StructField reflect.StructTag reflect.Value runtime.Cleanup sort.Float64Slice sort.IntSlice
    sort.StringSlice syscall.Errno syscall.Signal syscall.WaitStatus testing.BenchmarkResult time.Duration time.Month
    time.Time time.Weekday unicode.SpecialCase unique.Handle weak.Pointer"
);

/// The runtime's assembly, which has no package.
pub(crate) static ASSEMBLY: Words = words!(
    "aeshashbody callRet cmpbody countbody gcWriteBarrier gogo gosave_systemstack_switch indexbody indexbytebody
    memeqbody p256MulInternal p256SqrInternal setg_gcc crosscall2 crosscall_amd64"
);

/// Modules, and hosts and accounts that publish nothing but libraries.
pub(crate) static MODULES: Words = words!(
    "cloud.google.com connectrpc.com entgo.io filippo.io go.etcd.io go.mongodb.org go.opencensus.io go.opentelemetry.io
    go.temporal.io go.uber.org go.yaml.in golang.org gonum.org google.golang.org gopkg.in gorm.io k8s.io modernc.org
    sigs.k8s.io
    github.com/99designs/gqlgen github.com/Azure github.com/BurntSushi github.com/ClickHouse/clickhouse-go
    github.com/DataDog/datadog-go github.com/DataDog/dd-trace-go github.com/DataDog/zstd github.com/IBM/sarama
    github.com/Masterminds github.com/PuerkitoBio github.com/RoaringBitmap github.com/Shopify/sarama
    github.com/alecthomas github.com/allegro/bigcache github.com/andybalholm github.com/apache github.com/aws
    github.com/beorn7 github.com/bradfitz github.com/buger/jsonparser github.com/bytedance/sonic github.com/cenkalti
    github.com/cespare github.com/cloudwego github.com/cockroachdb/pebble github.com/confluentinc/confluent-kafka-go
    github.com/davecgh github.com/dgraph-io/badger github.com/dgraph-io/ristretto github.com/dlclark/regexp2
    github.com/elastic/go-elasticsearch github.com/emirpasic github.com/expr-lang github.com/felixge github.com/fsnotify
    github.com/fxamacker github.com/getsentry/sentry-go github.com/gin-contrib github.com/gin-gonic github.com/go-chi
    github.com/go-gorm github.com/go-jose github.com/go-json-experiment github.com/go-kit github.com/go-logfmt
    github.com/go-logr github.com/go-openapi github.com/go-playground github.com/go-redis github.com/go-resty
    github.com/go-sql-driver github.com/go-viper github.com/gobwas github.com/goccy github.com/gocql github.com/gofiber
    github.com/gofrs github.com/gogo github.com/golang github.com/golang-jwt github.com/gomarkdown github.com/gomodule
    github.com/google github.com/googleapis github.com/gorilla github.com/grafana/pyroscope-go github.com/grafana/regexp
    github.com/grpc-ecosystem github.com/hashicorp/go-memdb github.com/hashicorp/go-msgpack
    github.com/hashicorp/go-retryablehttp github.com/hashicorp/golang-lru github.com/hashicorp/memberlist
    github.com/hashicorp/raft github.com/hashicorp/yamux github.com/jackc github.com/jinzhu github.com/jmoiron
    github.com/json-iterator github.com/julienschmidt github.com/klauspost github.com/labstack github.com/lib/pq
    github.com/mailru/easyjson github.com/mattn github.com/microcosm-cc/bluemonday github.com/miekg
    github.com/minio/minio-go github.com/mitchellh github.com/modern-go github.com/nats-io/nats%2ego github.com/oklog
    github.com/opentracing github.com/patrickmn github.com/pelletier github.com/pierrec github.com/pkg
    github.com/prometheus/client_golang github.com/prometheus/client_model github.com/prometheus/common
    github.com/prometheus/procfs github.com/quic-go github.com/rabbitmq/amqp091-go github.com/redis github.com/robfig
    github.com/rs github.com/russross github.com/samber github.com/santhosh-tekuri github.com/segmentio/encoding
    github.com/segmentio/kafka-go github.com/shirou github.com/shopspring github.com/sirupsen github.com/spaolacci
    github.com/spf13 github.com/stretchr github.com/syndtr github.com/tidwall github.com/twmb github.com/ugorji
    github.com/ulikunitz github.com/uptrace/bun github.com/urfave github.com/valyala github.com/vmihailenco
    github.com/xeipuuv github.com/yuin github.com/zeebo"
);

/// Hosts on which a module's path has an account and a project. On others it has one part after the host.
pub(crate) static FORGES: Words = words!("github.com gitlab.com bitbucket.org codeberg.org gitee.com golang.org");
