//! Addresses, credentials, messages of any size, and the loss and return of the server.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use godwit_bus::{Bus, BusError, Retry, Servers};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::server::{PATIENCE, Server, eventually, listen, receive, round_trip};

const MIB: usize = 1 << 20;

/// Bytes in which a part that is out of place shows.
fn message(length: usize) -> Bytes {
    (0..length).map(|at| ((at + length) % 251) as u8).collect()
}

#[test]
fn addresses_are_shown_without_credentials() {
    for (text, shown) in [
        ("127.0.0.1", "nats://127.0.0.1:4222"),
        ("NATS://ada:hunter2@a:1/ , tls://ada:hunter2@b", "nats://a:1, tls://b:4222"),
        ("hunter2@[::1]:7", "nats://[::1]:7"),
    ] {
        let servers: Servers = text.parse().unwrap();
        assert_eq!((servers.to_string(), format!("{servers:?}")), (shown.into(), shown.into()));
    }
}

#[test]
fn a_bad_address_is_refused_without_being_repeated() {
    for text in [
        "",
        "nats://",
        "a,,b",
        "http://ada:hunter2@a",
        "nats://ada:hunter2@a:port",
        // Unescaped, each of these would turn the start of a secret into a host's name.
        "nats://hunter2/x@a",
        "nats://hunter2#x@a",
        "nats://hunter2?x@a",
        "nats://hunter2,x@a",
    ] {
        let error = text.parse::<Servers>().expect_err(text);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_password_or_token_may_hold_any_character() {
    let server = Server::start("authorization { user: 'a@b', password: 'p=;/,%q' }").await;
    server.connect_as("a%40b:p=;%2F%2C%25q@").await.unwrap();
    let error = server.connect_as("a%40b:hunter2@").await.err().unwrap().to_string();
    assert!(error.contains("password is wrong") && !error.contains("hunter2"), "{error}");

    let server = Server::start("authorization { token: 'c2VjcmV0==' }").await;
    server.connect_as("c2VjcmV0==@").await.unwrap();
}

#[tokio::test]
async fn a_server_that_is_down_is_named_and_can_be_waited_for() {
    let mut server = Server::start("").await;
    server.stop();
    let error = server.connect_as("ada:hunter2@").await.err().unwrap().to_string();
    assert!(
        error.starts_with(&format!("cannot connect to NATS at {}: ", server.url(""))),
        "{error}"
    );

    let servers = server.url("").parse().unwrap();
    let (bus, ()) = tokio::join!(eventually(Bus::connect_patiently(&servers, "test")), async {
        tokio::task::yield_now().await;
        server.restart().await;
    });
    round_trip(&bus).await;
}

#[tokio::test]
async fn requests_and_replies_may_exceed_the_servers_limit() {
    for config in ["", "max_payload: 16384"] {
        let server = Server::start(config).await;
        let (asker, answerer) = (server.connect().await, server.connect().await);
        let mut requests = listen(&answerer, "twice", 4 * MIB).await;
        let lengths = [0, 1, 15 * 1024, 768 * 1024, 768 * 1024 + 1, MIB, 3 * MIB + 7];
        let ask = |length| asker.request("twice".into(), message(length), PATIENCE);
        let (answers, ()) = tokio::join!(join_all(lengths.map(ask)), async {
            for _ in lengths {
                let request = receive(&mut requests).await;
                let twice = request.payload.unwrap().repeat(2);
                answerer.publish(request.reply.unwrap(), twice.into()).await.unwrap();
            }
        });
        for (length, answer) in lengths.into_iter().zip(answers) {
            assert!(answer.unwrap() == message(length).repeat(2), "{length} bytes with {config:?}");
        }
    }
}

#[tokio::test]
async fn an_oversized_message_is_flagged_once_and_the_next_arrives() {
    let server = Server::start("").await;
    let (sender, receiver) = (server.connect().await, server.connect().await);
    let mut listener = listen(&receiver, "small", 100).await;
    for length in [101, 3 * MIB] {
        sender.publish("small".into(), message(length)).await.unwrap();
        sender.publish("small".into(), message(100)).await.unwrap();
        let flagged = receive(&mut listener).await.payload.unwrap_err().to_string();
        assert_eq!(flagged, format!("the message has {length} bytes; the limit is 100"));
        assert_eq!(receive(&mut listener).await.payload, Ok(message(100)));
    }
}

/// Publishes to `in` as a client with no library would: `bad` with each header, then `good`.
async fn publish_by_hand(server: &Server, headers: &[&str]) -> BufReader<TcpStream> {
    let mut raw = BufReader::new(TcpStream::connect(("127.0.0.1", server.port)).await.unwrap());
    eventually(raw.read_line(&mut String::new())).await.unwrap();
    let mut script = String::from("CONNECT {\"headers\":true,\"verbose\":false}\r\n");
    for header in headers {
        let block = format!("NATS/1.0\r\n{header}\r\n\r\n");
        script += &format!("HPUB in {} {}\r\n{block}bad\r\n", block.len(), block.len() + 3);
    }
    script += "PUB in 4\r\ngood\r\n";
    raw.write_all(script.as_bytes()).await.unwrap();
    raw
}

#[tokio::test]
async fn malformed_parts_are_ignored() {
    let server = Server::start("").await;
    let bus = server.connect().await;
    let mut listener = listen(&bus, "in", 100).await;
    let headers = [
        "Godwit-Part: nonsense",
        "Godwit-Part: x 5 6",
        "Godwit-Part: x 0 0",
        "Godwit-Part: x 18446744073709551615 9",
        "Godwit-Part: x 0 99",
    ];
    let _sender = publish_by_hand(&server, &headers).await;
    assert_eq!(receive(&mut listener).await.payload, Ok("good".into()));
}

/// The server passes headers on unread, and the NATS client reconnects when it cannot parse them.
/// Messages in flight are lost, as in any reconnection, so a sender has to try again.
#[tokio::test]
async fn a_listener_outlives_a_header_that_is_not_valid_nats() {
    let server = Server::start("").await;
    let (sender, receiver) = (server.connect().await, server.connect().await);
    let mut listener = listen(&receiver, "in", 100).await;
    let mut link = receiver.link();
    link.mark_unchanged();
    let _sender = publish_by_hand(&server, &["no colon"]).await;
    eventually(link.changed()).await.unwrap();

    let mut retry = Retry::new(Duration::from_millis(2), Duration::from_millis(20));
    let keep_sending = async {
        loop {
            sender.publish("in".into(), "again".into()).await.unwrap();
            retry.pause().await;
        }
    };
    tokio::select! {
        received = receive(&mut listener) => assert_eq!(received.payload, Ok("again".into())),
        () = keep_sending => {}
    }
}

#[tokio::test]
async fn a_late_answer_is_not_taken_for_the_next_one() {
    let server = Server::start("").await;
    let bus = server.connect().await;
    let mut requests = listen(&bus, "slow", 100).await;
    let hasty = bus.request("slow".into(), Bytes::new(), Duration::from_millis(1)).await;
    assert_eq!(hasty, Err(BusError::TimedOut));

    let (answer, ()) = tokio::join!(bus.request("slow".into(), Bytes::new(), PATIENCE), async {
        for reply in ["late", "in time"] {
            let inbox = receive(&mut requests).await.reply.unwrap();
            bus.publish(inbox, reply.into()).await.unwrap();
        }
    });
    assert_eq!(answer, Ok("in time".into()));
}

#[tokio::test]
async fn the_link_follows_the_server_and_listeners_outlive_a_restart() {
    let mut server = Server::start("").await;
    let bus = server.connect().await;
    let mut listener = listen(&bus, "news", 100).await;
    let mut link = bus.link();
    assert!(*link.borrow());

    for _ in 0..2 {
        server.stop();
        eventually(link.wait_for(|up| !up)).await.unwrap();
        assert_eq!(bus.publish("news".into(), "stale".into()).await, Err(BusError::Disconnected));

        server.restart().await;
        eventually(link.wait_for(|up| *up)).await.unwrap();
        bus.publish("news".into(), "fresh".into()).await.unwrap();
        assert_eq!(receive(&mut listener).await.payload, Ok("fresh".into()));
        round_trip(&bus).await;
    }
}

/// To the server, a no-break space is part of the subject. In a message with headers, the NATS
/// client ends the subject there, and takes what follows for the number of a subscription.
#[tokio::test]
async fn a_message_reaches_only_the_listener_of_its_own_subject() {
    let server = Server::start("").await;
    let (sender, receiver) = (server.connect().await, server.connect().await);
    let mut private = listen(&receiver, "private", 100).await;
    let mut public = listen(&receiver, "public.*", 100).await;
    let mut raw = publish_by_hand(&server, &[]).await;
    // The second shows that the client does take the number: 2 went to the inbox.
    for number in [1, 3] {
        let message = format!("HPUB public.x\u{a0}{number} 12 15\r\nNATS/1.0\r\n\r\nbad\r\n");
        raw.write_all(message.as_bytes()).await.unwrap();
    }
    assert_eq!(receive(&mut public).await.subject, "public.x");

    sender.publish("private".into(), "good".into()).await.unwrap();
    assert_eq!(receive(&mut private).await.payload, Ok("good".into()));
}
