//! Where a daemon listens, as an operator writes it.

use std::net::{Ipv4Addr, SocketAddr};

/// Reads `[IP:]PORT`. A port alone is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    const ADVICE: &str =
        "write PORT for loopback, 0.0.0.0:PORT for every interface, or an IP address and a port";
    let text = text.trim().to_ascii_lowercase();
    match text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| ADVICE),
    }
}

#[cfg(test)]
mod tests {
    use super::listen_address;

    #[test]
    fn only_an_address_in_full_leaves_loopback() {
        let read = |text| listen_address(text).ok().map(|address| address.to_string());
        for text in ["9470", " LocalHost:9470", "127.0.0.1:9470"] {
            assert_eq!(read(text).as_deref(), Some("127.0.0.1:9470"));
        }
        assert_eq!(read("[::]:9470").as_deref(), Some("[::]:9470"));
        for text in [":9470", "0.0.0.0", "65536", "http://127.0.0.1:9470", "gpu-1:9470"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
