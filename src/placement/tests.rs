//! Each case asks where one more pod like `web-0`, which is on node `a`, could run.
