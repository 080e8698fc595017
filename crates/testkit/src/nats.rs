//! NATS servers on loopback.
