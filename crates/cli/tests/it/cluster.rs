//! Workers on a NATS cluster, while its nodes fail.
