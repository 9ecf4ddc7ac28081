//! Python's packages, and V8's names for code that has no file.

use super::Words;

/// The packages of Python's own library. py-spy gives a file's path from its top package down.
pub(crate) static PYTHON_PACKAGES: Words = words!(
    "_pyrepl asyncio collections compression concurrent ctypes curses dbm email encodings html http importlib json
    logging multiprocessing pathlib re sqlite3 string sysconfig tkinter tomllib unittest urllib wsgiref xml xmlrpc zipfile
    zoneinfo"
);

/// The single files of Python's own library. A program's own top-level file with such a name would hide them, so it has none.
pub(crate) static PYTHON_MODULES: Words = words!(
    "_bootstrap _collections_abc _compression _pydatetime _pydecimal _strptime _threading_local _weakrefset abc argparse
    ast base64 bisect bz2 calendar codecs configparser contextlib contextvars copy copyreg csv dataclasses datetime
    decimal difflib dis enum fnmatch fractions ftplib functools genericpath gettext glob gzip hashlib heapq hmac imaplib
    inspect io ipaddress linecache locale lzma mimetypes ntpath numbers operator os pathlib pickle pkgutil platform
    posixpath pprint queue random reprlib runpy sched secrets selectors shelve shlex shutil signal smtplib socket
    socketserver sre_compile sre_parse ssl statistics string struct subprocess tarfile tempfile textwrap threading timeit
    tokenize traceback tracemalloc types typing uuid warnings weakref sysconfig zipfile zipimport"
);

/// The commonest packages of PyPI, by the name that is imported.
pub(crate) static PYPI_PACKAGES: Words = words!(
    "Crypto OpenSSL PIL MySQLdb _pytest aiofiles aiohttp aiokafka aiosqlite alembic amqp anyio apscheduler arrow asgiref
    asyncpg attr attrs authlib babel billiard bleach boto3 botocore bottle bs4 cachetools cattr cattrs cerberus celery
    certifi cffi chardet charset_normalizer cheroot cherrypy click confluent_kafka cryptography cv2 dask dateparser
    dateutil ddtrace django docutils dramatiq elasticsearch eventlet falcon fastapi fastavro fastjsonschema flask
    flask_sqlalchemy fsspec gevent google graphene graphql greenlet grpc gunicorn h11 h2 hpack html5lib httpcore
    httptools httpx hypercorn idna isodate itsdangerous jinja2 jmespath joblib jsonpickle jsonschema jwt kafka kombu
    loguru lxml mako markdown markdown2 markdown_it markupsafe marshmallow matplotlib mistune more_itertools msgpack
    msgspec multidict networkx nltk numba numpy openpyxl opentelemetry orjson packaging pandas paramiko peewee pendulum
    pika pkg_resources pluggy polars prometheus_client psutil psycopg psycopg2 psycopg_pool pyarrow pydantic
    pydantic_core pygments pymongo pymysql pyparsing pyroscope pytz redis referencing regex requests rest_framework rich
    rq ruamel s3transfer sanic scipy scrapy sentry_sdk setuptools shapely simplejson sklearn sortedcontainers soupsieve
    spacy sqlalchemy sqlglot sqlparse starlette structlog sympy tenacity tensorflow toml tomli tomlkit toolz torch
    tornado tqdm transformers trio twisted ujson urllib3 uvicorn uvloop voluptuous waitress websockets werkzeug wrapt
    xgboost yaml yarl"
);

/// V8's stand-ins, compiled regular expressions and stubs, as `--cpu-prof`, Pyroscope's client and perf name them.
#[rustfmt::skip]
pub(crate) const V8_PREFIXES: &[&str] = &[
    "(garbage collector)", "(program)", "(idle)", "(root)", "Garbage Collection", ":Garbage Collection", "RegExp:",
    "RegExp.>", "RegExp.<", "Builtin:", "Stub:", "BytecodeHandler:", "Handler:", "LoadIC:", "StoreIC:", "KeyedLoadIC:",
    "KeyedStoreIC:", "CallIC:",
];
