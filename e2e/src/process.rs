//! Processes, directories and ports that cannot outlive the program that made them.
//!
//! Destructors run neither for statics nor after `kill -9`. So each process and directory has a small shell beside it
//! that reads a pipe from us, and cleans up when the kernel closes our end.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{IpAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, getuid, kill_process};

use crate::wait::{PATIENCE, millis};

/// Runs a shell command once it is dropped or this program ends, however that happens.
pub struct Janitor(Child);

impl Janitor {
    /// `script` sees `argument` as `$0`.
    pub fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("read -r _; {script}")).arg(argument);
        // A group of its own keeps Ctrl-C from reaching it.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.spawn().expect("sh starts"))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A private temporary directory.
pub struct Scratch {
    path: PathBuf,
    files: AtomicUsize,
    _janitor: Janitor,
}

impl Default for Scratch {
    fn default() -> Self {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("drydock-lab-").permissions(private).tempdir();
        let path = dir.expect("a temporary directory").keep();
        // The second try is for files written by processes that were still being killed during the first.
        let janitor = Janitor::new(r#"rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }"#, &path);
        Self { path, files: AtomicUsize::new(0), _janitor: janitor }
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path that ends in `name` and was not handed out before.
    pub fn fresh(&self, name: &str) -> PathBuf {
        self.path.join(format!("{}-{name}", self.files.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.fresh(name);
        fs::write(&path, content).expect("the scratch directory is writable");
        path
    }
}

/// A TCP port kept for a program that will bind it later, perhaps more than once.
pub struct Port {
    pub number: u16,
    _lock: File,
}

impl Port {
    /// The range lies below the one the kernel gives to outgoing connections, and a file lock keeps other labs off.
    pub fn reserve() -> Self {
        let locks = std::env::temp_dir().join(format!("drydock-ports-{}", getuid().as_raw()));
        fs::create_dir_all(&locks).expect("a directory for port locks");
        let reserve = |number: u16| {
            let lock = File::create(locks.join(number.to_string())).ok()?;
            lock.try_lock().ok()?;
            TcpListener::bind((IpAddr::from([127, 0, 0, 1]), number)).ok()?;
            Some(Self { number, _lock: lock })
        };
        (21000..23000).find_map(reserve).expect("a free port")
    }
}

/// A running program whose output goes to files. Dropping it kills it and all that it started.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    stdout: PathBuf,
    stderr: PathBuf,
    janitor: Option<Janitor>,
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(mut command: Command, scratch: &Scratch) -> Self {
        let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let (stdout, stderr) = (scratch.fresh("stdout"), scratch.fresh("stderr"));
        let file = |path| File::create(path).expect("a log file");
        let janitor = Janitor::new("kill -s KILL 0", "janitor");
        command.process_group(janitor.0.id() as i32).stdin(Stdio::null()).stdout(file(&stdout)).stderr(file(&stderr));
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child: Mutex::new(child), stdout, stderr, janitor: Some(janitor) }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.child.lock().try_wait(), Ok(None))
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&child), signal).expect("our own child takes signals");
        }
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Everything written so far, on both streams.
    pub fn log(&self) -> String {
        self.stdout() + &self.stderr()
    }

    pub fn assert_running(&self) {
        assert!(self.is_running(), "{} has exited:\n{}", self.name, tail(&self.log(), 30));
    }

    pub async fn wait(&self) -> Output {
        self.wait_for(PATIENCE).await
    }

    pub async fn wait_for(&self, limit: Duration) -> Output {
        let deadline = std::time::Instant::now() + limit;
        while self.is_running() {
            assert!(std::time::Instant::now() < deadline, "{} still runs:\n{}", self.name, tail(&self.log(), 30));
            tokio::time::sleep(millis(5)).await;
        }
        let code = self.child.lock().wait().expect("an exit status").code();
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.janitor.take());
        let child = self.child.get_mut();
        // It may have left the janitor's group.
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Output {
    /// The standard output of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {self:#?}"))
    }
}

/// A command that talks to the lab directly, whatever proxy the user's shell is set up for.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for proxy in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
        command.env_remove(proxy);
    }
    command
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
