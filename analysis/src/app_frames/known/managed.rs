//! Packages of the JVM and namespaces of .NET. The longest entry that fits a name decides.

use super::Words;

pub(crate) static JDK: Words = words!("java javax jdk sun com.sun jrockit openj9 com.ibm.jit com.ibm.oti com.ibm.jvm");
pub(crate) static ANDROID: Words = words!("android com.android dalvik libcore");
pub(crate) static DOTNET: Words = words!("System Interop Internal.Runtime Microsoft.Win32 Microsoft.CSharp");

/// The standard libraries of the JVM's other languages.
pub(crate) const LANGUAGES: [(&str, &str); 5] = [
    ("scala", "Scala"),
    ("kotlin", "Kotlin"),
    ("groovy", "Groovy"),
    ("org.codehaus.groovy", "Groovy"),
    ("clojure", "Clojure"),
];

/// Each is one library, whatever packages it has.
pub(crate) static LIBRARIES: Words = words!(
    "akka com.yammer.metrics org.scalacheck org.scalatest org.vertx zio cats fs2 monix play.api play.core play.mvc slick.jdbc spray.json
    javax.servlet javax.persistence javax.ws javax.validation javax.inject javax.mail javax.jms javax.el javax.faces
    com.sun.jersey com.sun.jna com.sun.mail com.sun.faces com.sun.xml.bind
    antlr brave cn.hutool co.elastic com.amazonaws com.atomikos com.auth0.jwt com.azure com.bea com.carrotsearch
    com.clickhouse com.codahale.metrics com.couchbase.client com.ctc.wstx com.datastax com.dslplatform com.dynatrace
    com.hazelcast com.ibm com.ibm.icu com.influxdb com.itextpdf com.jayway.jsonpath com.jcraft com.jsoniter com.lmax
    com.lowagie com.mchange com.microsoft.sqlserver com.mongodb com.mysql com.networknt com.newrelic com.nimbusds
    com.ning com.opencsv com.oracle com.querydsl com.rabbitmq com.samskivert.mustache com.sleepycat
    com.thoughtworks.xstream com.univocity com.vladsch.flexmark com.zaxxer datadog feign freemarker gnu.trove graphql
    io.aeron io.agroal io.airlift io.circe io.confluent io.dropwizard io.fabric8 io.grpc io.helidon io.javalin
    io.jsonwebtoken io.ktor io.kubernetes io.lettuce io.micrometer io.micronaut io.minio io.nats io.netty
    io.opencensus io.opentelemetry io.opentracing io.pebbletemplates io.perfmark io.prometheus io.protostuff
    io.pyroscope io.quarkus io.r2dbc io.reactivex io.sentry io.smallrye io.swagger io.temporal io.undertow io.vavr
    io.vertx it.unimi.dsi javassist junit.framework liquibase net.bytebuddy net.jpountz net.logstash net.minidev
    net.openhft net.spy ognl okhttp3 okio one.profiler oracle org.HdrHistogram org.agrona org.antlr org.aspectj
    org.assertj org.asynchttpclient org.attoparser org.bouncycastle org.brotli org.bson org.cache2k org.commonmark
    org.conscrypt org.dom4j org.dozer org.drools org.ehcache org.elasticsearch org.flywaydb org.graalvm org.h2
    org.hibernate org.hibernate.validator org.hsqldb org.http4s org.infinispan org.jctools org.jdbi org.jdom org.jdom2
    org.jgrapht org.jgroups org.joda.time org.joni org.jooq org.jose4j org.jruby org.json org.json4s org.jsoup
    org.junit org.keycloak org.locationtech.jts org.lwjgl org.mapdb org.mapstruct org.mariadb org.mockito
    org.modelmapper org.mortbay org.mozilla.javascript org.msgpack org.mvel2 org.mybatis org.neo4j.driver
    org.objectweb.asm org.objenesis org.openjdk.jmh org.opensearch org.owasp org.postgresql org.python org.quartz
    org.reactivestreams org.redisson org.reflections org.roaringbitmap org.rocksdb org.slf4j org.snakeyaml
    org.springframework org.springframework.boot org.springframework.data org.springframework.kafka
    org.springframework.security org.sqlite org.testng org.thymeleaf org.tukaani.xz org.vibur org.w3c.dom org.wildfly
    org.xerial.snappy org.xml.sax org.xnio org.yaml.snakeyaml reactor redis.clients retrofit2 software.amazon stormpot
    tools.jackson weblogic zipkin2
    Amazon.Runtime Amazon.S3 Amazon.DynamoDBv2 Amazon.SQS AngleSharp AutoMapper Autofac Azure.Core Azure.Storage
    Azure.Messaging Castle.Core Castle.DynamicProxy Confluent.Kafka CsvHelper Dapper Datadog.Trace Elasticsearch.Net
    FluentValidation Google.Protobuf Grpc.AspNetCore Grpc.Core Grpc.Net Hangfire HotChocolate HtmlAgilityPack
    MassTransit MediatR MessagePack MongoDB.Bson MongoDB.Driver MySql.Data MySqlConnector NHibernate NLog NodaTime
    Npgsql OpenTelemetry Oracle.ManagedDataAccess Polly ProtoBuf RabbitMQ.Client Refit RestSharp Serilog ServiceStack
    SixLabors.ImageSharp SkiaSharp StackExchange.Redis Swashbuckle YamlDotNet log4net"
);

/// Publishers of many libraries, each named by the next part: `org.apache.catalina`, `org.apache.commons.lang3`.
pub(crate) static PUBLISHERS: Words = words!(
    "androidx ch.qos com.alibaba com.esotericsoftware com.fasterxml com.google com.google.cloud com.netflix com.squareup
    com.typesafe jakarta kotlinx net.sf org.apache org.apache.commons org.apache.logging org.codehaus org.eclipse
    org.glassfish org.jboss org.jetbrains Microsoft Newtonsoft"
);

/// The names that Maven Central gives to open source, followed by an account and a project.
pub(crate) static FORGES: Words = words!("com.github io.github com.googlecode net.sourceforge");

/// What build tools put before the packages of a library that they copy into another.
pub(crate) const RELOCATIONS: [&str; 5] = [".shaded.", ".shade.", ".shadow.", ".repackaged.", ".thirdparty."];
