use super::*;

const LOST: &str = "[rank2]: Traceback (most recent call last):\n[rank2]:   File \"t.py\", line 9\n\
                    [rank2]: RuntimeError: [pair.cc:534] Connection closed by peer [10.0.0.1]:4\n";

fn summary(rank: u32, exit_code: i32) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"torchrun\", line 8, in <module>\n\
         torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\nt.py FAILED\n\
         Failures:\n[1]:\n  rank      : 7 (local_rank: 1)\n  exitcode  : -15 (pid: 4)\n----\n\
         Root Cause (first observed failure):\n[0]:\n  time      : 2030-01-31_14:20:00\n  \
         rank      : {rank} (local_rank: 0)\n  exitcode  : {exit_code} (pid: 5)\n====\n"
    )
}

fn read(output: &str, now: Instant) -> Errors {
    let mut errors = Errors::default();
    output.as_bytes().chunks(7).for_each(|piece| errors.read(Stream::Stderr, piece, now));
    errors
}

fn words(error: Option<FirstError>) -> String {
    let Some(FirstError { message, worker, is_echo }) = error else { return "none".into() };
    let worker = worker.map(|worker| format!("{worker}: ")).unwrap_or_default();
    format!("{}{worker}{message}", if is_echo { "echo " } else { "" })
}

fn first(output: &str, code: i32) -> String {
    let now = Instant::now();
    words(read(output, now).first(&ExitStatus::Code(code), |_| false, now))
}

#[test]
fn the_cause_is_told_from_its_echoes_whichever_is_printed_first() {
    let cause = "[rank3]: Traceback (most recent call last):\n[rank3]:   raise\n\
                 [rank3]: torch.OutOfMemoryError: CUDA out of memory.\n";
    for output in [format!("{cause}{LOST}"), format!("{LOST}{cause}{}", summary(2, 1))] {
        assert_eq!(first(&output, 1), "3: torch.OutOfMemoryError: CUDA out of memory.");
    }
    assert!(first(&format!("{LOST}{}", summary(2, 1)), 1).starts_with("echo 2: RuntimeError"));
    let wrapped = format!("{LOST}[rank2]: TrainingError: step 5 failed\n");
    assert!(first(&wrapped, 1).starts_with("echo 2: RuntimeError"));
}

#[test]
fn torchrun_names_a_worker_that_left_no_word() {
    assert!(first(&format!("{LOST}{}", summary(3, -9)), 1).starts_with("3: killed by signal 9"));
    assert_eq!(first(&format!("{LOST}{}", summary(3, 4)), 1), "3: exited with status 4");
    let early = format!("ModuleNotFoundError: No module named 'x'\n{}", summary(1, 1));
    assert_eq!(first(&early, 1), "1: ModuleNotFoundError: No module named 'x'");
    let watchdog = "[rank1]:[E131 14:20:00 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught \
                    collective operation timeout: WorkNCCL(SeqNum=5)\n";
    assert!(first(&format!("{watchdog}{}", summary(1, -6)), 1).starts_with("echo 1: "));
}

#[test]
fn errors_are_found_in_the_forms_that_programs_print() {
    let cases = [
        ("Traceback (most recent call last):\r\n  x\r\nmy.Diverged: at 5", 1, "my.Diverged: at 5"),
        ("KeyError: 'a'\n\nDuring handling, another occurred:\nTypeError: b\n", 1, "TypeError: b"),
        (" 50%|###\rAssertionError\n", 1, "AssertionError"),
        ("[default0]:[rank4]: ValueError: x\n", 1, "4: ValueError: x"),
        ("[5]<stderr>:ValueError: x\n", 1, "5: ValueError: x"),
        ("[1,6]<stderr>:ValueError: x\n", 1, "6: ValueError: x"),
        ("terminate called\n  what():  CUDA error: bad\n", 134, "CUDA error: bad"),
        ("bash: line 1: trian: command not found\n", 127, "bash: line 1: trian: command not found"),
        ("step 5\n", 139, "killed by signal 11 (SIGSEGV)"),
        ("loss: 0.5\nError: 0.1\nval_error: 2\nKeyboardInterrupt\n", 1, "none"),
    ];
    for (output, code, expected) in cases {
        assert_eq!(first(output, code), expected, "{output:?}");
    }
    assert_eq!(first(&format!("ValueError: {}\n", "€".repeat(9999)), 1).len(), MAX_MESSAGE_BYTES);
}

#[test]
fn an_error_that_the_job_outlived_or_that_followed_a_stop_is_not_the_cause() {
    let (then, killed) = (Instant::now(), ExitStatus::Signal(libc::SIGTERM));
    let handled = read("OSError: retrying\n", then);
    assert_eq!(words(handled.first(&ExitStatus::Code(1), |_| false, then + RECENT)), "none");
    for (after_stop, expected) in [("", "none"), ("OSError: closed\n", "echo OSError: closed")] {
        let mut errors = Errors::default();
        errors.note_stop();
        errors.read(Stream::Stdout, after_stop.as_bytes(), then);
        assert_eq!(words(errors.first(&killed, |_| false, then)), expected);
    }
}

#[test]
fn a_private_message_leaves_only_its_class() {
    let now = Instant::now();
    let private = |output| {
        let is_private = |text: &str| text.contains("hunter2");
        words(read(output, now).first(&ExitStatus::Code(1), is_private, now))
    };
    let shown = private("[rank1]: hub.HTTPError: 401 for hunter2\n");
    assert_eq!(shown, "1: HTTPError (only the log has its message)");
    assert_eq!(private("Xhunter2Error: x\n"), "an error (only the log has its message)");
}
