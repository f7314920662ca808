//! What only a real kubelet can show. These need root.

mod equipment;
