//! A durable partitioned log, over Kafka or local files.
