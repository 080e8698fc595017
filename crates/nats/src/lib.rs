//! The NATS JetStream back end of folkmoot.
