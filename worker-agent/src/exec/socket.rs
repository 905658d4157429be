//! Questions over Unix sockets: one for each connection, as JSON, and one answer.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use godwit_events::agent::exec::Answer;
use godwit_events::api::{ApiError, Reply};
use godwit_events::codec;
use godwit_events::limits::MAX_REQUEST_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// More callers than this wait their turn, so a job cannot use up the agent's descriptors.
const MAX_CALLERS: usize = 256;
/// For a whole exchange.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) type Answered = Result<Answer, ApiError>;

/// A socket's address has about 100 bytes, so it is reached through its open folder.
fn short_path(path: &Path) -> io::Result<(File, PathBuf)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let folder = File::options().read(true).custom_flags(libc::O_PATH).open(parent)?;
    let short = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
    Ok((folder, short))
}

pub(super) fn listen(path: &Path) -> io::Result<UnixListener> {
    let (_folder, short) = short_path(path)?;
    UnixListener::bind(short)
}

pub(super) async fn is_live(path: &Path) -> bool {
    let Ok((_folder, short)) = short_path(path) else { return false };
    UnixStream::connect(short).await.is_ok()
}

pub(super) async fn ask(path: &Path, question: &impl Serialize) -> io::Result<Answered> {
    let (_folder, short) = short_path(path)?;
    let exchange = async {
        let mut stream = UnixStream::connect(short).await?;
        stream.write_all(&codec::to_json(question)).await?;
        stream.shutdown().await?;
        Ok(receive::<Reply<Answer>>(&mut stream).await?.into())
    };
    timeout(PATIENCE, exchange).await?
}

/// Answers until it is dropped.
pub(super) async fn serve<Q, F>(
    listener: UnixListener,
    answer: impl Fn(Q) -> F + Clone + Send + 'static,
) where
    Q: DeserializeOwned + Send,
    F: Future<Output = Answered> + Send,
{
    let mut callers = JoinSet::new();
    loop {
        while callers.try_join_next().is_some() {}
        if callers.len() >= MAX_CALLERS {
            callers.join_next().await;
        }
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let answer = answer.clone();
        callers.spawn(timeout(PATIENCE, async move {
            let answered = match receive(&mut stream).await {
                Ok(question) => answer(question).await,
                Err(error) => Err(ApiError::invalid("step", error.to_string())),
            };
            stream.write_all(&codec::to_json(&Reply::from(answered))).await
        }));
    }
}

async fn receive<T: DeserializeOwned>(stream: &mut UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_REQUEST_BYTES as u64).read_to_end(&mut bytes).await?;
    codec::from_json(&bytes).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}
