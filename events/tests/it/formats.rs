//! Stored bytes that every later release must still read.
//!
//! A failure here means that existing logs would be misread. Undo the change to the type and add a
//! variant in its place. A new variant needs one new line below, whose bytes the failure prints.

use std::collections::BTreeSet;
use std::fmt::Debug;

use godwit_events::api::EventView;
use godwit_events::output::{
    DamagedOutput, Frame, FrameReader, MAX_FRAME_BYTES, Stream, write_frames,
};
use godwit_events::{
    Actor, AttemptOutcome, Batch, BatchId, Deed, Event, ExitStatus, HoldKind, Interruption,
    Isolation, JobId, JobOutcome, Key, Portion, StopManner, StopReason, Timestamp, codec,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Lists an enum's variants as `Variant: JSON => HEX`, and does not compile if one is left out.
macro_rules! goldens {
    ($type:ident { $($variant:ident: $json:literal => $hex:literal,)* }) => {{
        let variant_of = |value: &$type| match value {
            $($type::$variant { .. } => stringify!($variant),)*
        };
        [$((stringify!($variant), $json, $hex)),*].map(|(variant, json, hex)| {
            let value: $type = codec::from_json(expand(json).as_bytes()).expect(variant);
            assert_eq!(variant_of(&value), variant);
            (value, String::from(hex))
        })
    }};
}

/// Spells out the values that many samples share.
fn expand(json: &str) -> String {
    json.replace("ATTEMPT", r#""attempt": {"job": 300, "number": 2}"#)
        .replace("TIME", r#""2030-01-31T14:20:00.007Z""#)
        .replace("UUID", r#""00010203-0405-0607-0809-0a0b0c0d0e0f""#)
        .replace("DIGEST", &format!("\"{}\"", "d1".repeat(32)))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

/// Each value is stored as `prefix` and then its own bytes, and is read back from those.
fn assert_stored_as<T>(prefix: &str, goldens: impl IntoIterator<Item = (T, String)>)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let mut changed = String::new();
    for (value, golden) in goldens {
        let (written, golden) = (hex(&codec::encode(&value)), format!("{prefix}{golden}"));
        if written == golden {
            assert_eq!(codec::decode::<T>(&unhex(&golden)), Ok(value));
        } else {
            let own = written.strip_prefix(prefix).unwrap_or(&written);
            changed += &format!("\n{value:?}\n  is now stored as \"{own}\"");
        }
    }
    assert!(changed.is_empty(), "{changed}");
}

fn events() -> Vec<(Event, String)> {
    goldens!(Event {
        ClusterFormed: r#"{"cluster_formed": {"cluster": UUID, "epoch": 1}}"# => "0010000102030405060708090a0b0c0d0e0f01",
        NodeJoined: r#"{"node_joined": {"node": "n", "incarnation": {"disk": UUID, "boot": "ffffffff-ffff-ffff-ffff-ffffffffffff"}, "info": {"address": "a", "cpus": "8", "memory": "64Gi", "gpus": [{"uuid": "GPU-1", "model": "h100", "memory": "80Gi"}]}}}"# => "01016e10000102030405060708090a0b0c0d0e0f10fffffffffffffffffffffffffffffffff97b2261646472657373223a2261222c22726567696f6e223a22222c227a6f6e65223a6e756c6c2c227261636b223a6e756c6c2c22706f6f6c223a6e756c6c2c2273706f74223a66616c73652c2263707573223a2238222c226d656d6f7279223a2236344769222c2267707573223a5b7b2275756964223a224750552d31222c226d6f64656c223a2268313030222c226d656d6f7279223a2238304769222c226c6f63616c697479223a7b226e766c696e6b223a6e756c6c2c22706369655f737769746368223a6e756c6c2c226e756d61223a6e756c6c7d7d5d2c2273696d756c61746564223a66616c73652c2276657273696f6e223a22227d",
        NodeLost: r#"{"node_lost": {"node": "n"}}"# => "02016e",
        NodeReturned: r#"{"node_returned": {"node": "n"}}"# => "03016e",
        NodeDrained: r#"{"node_drained": {"node": "n", "deadline": TIME}}"# => "04016e01fd87d65778b9010000",
        NodeNoticed: r#"{"node_noticed": {"node": "n", "deadline": TIME, "source": "x"}}"# => "05016efd87d65778b9010000010178",
        NodeReclaimed: r#"{"node_reclaimed": {"node": "n"}}"# => "06016e",
        NodeUncordoned: r#"{"node_uncordoned": {"node": "n"}}"# => "07016e",
        NodeCooledDown: r#"{"node_cooled_down": {"node": "n", "until": TIME}}"# => "08016e01fd87d65778b9010000",
        NodeRemoved: r#"{"node_removed": {"node": "n"}}"# => "09016e",
        JobSubmitted: r#"{"job_submitted": {"job": 300, "tenant": "t", "spec": {"run": "true"}, "workdir": DIGEST, "after": [{"job": 4, "must_succeed": true}], "key": {"user": "k"}, "traceparent": "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"}}"# => "0afb2c0101740e7b2272756e223a2274727565227d01d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d10104010100016b010af7651916cd43dd8448eb211c80319c00f067aa0ba902b701",
        JobReleased: r#"{"job_released": {"job": 300}}"# => "0bfb2c01",
        JobBackedOff: r#"{"job_backed_off": {"job": 300, "until": TIME}}"# => "0cfb2c01fd87d65778b9010000",
        JobSuspended: r#"{"job_suspended": {"job": 300}}"# => "0dfb2c01",
        JobResumed: r#"{"job_resumed": {"job": 300}}"# => "0efb2c01",
        JobCancelling: r#"{"job_cancelling": {"job": 300}}"# => "0ffb2c01",
        JobFinished: r#"{"job_finished": {"job": 300, "outcome": "succeeded"}}"# => "10fb2c0100",
        JobsForgotten: r#"{"jobs_forgotten": {"jobs": [4, 300]}}"# => "110204fb2c01",
        KeyCancelled: r#"{"key_cancelled": {"tenant": "t", "key": {"user": "k"}}}"# => "12017400016b",
        KeysExpired: r#"{"keys_expired": {"keys": [["t", {"user": "k"}]]}}"# => "1301017400016b",
        HoldPlaced: r#"{"hold_placed": {"job": 300, "hold": {"kind": "destination", "model": "h100", "shares": [{"node": "n", "gpus": 8}], "berth": {"gpu": 3, "portion": {"fraction": {"milli": 250}}}, "expires": TIME}}}"# => "14fb2c0101046831303001016e08010300fafd87d65778b9010000",
        HoldReleased: r#"{"hold_released": {"job": 300}}"# => "15fb2c01",
        AttemptPlaced: r#"{"attempt_placed": {ATTEMPT, "seats": [{"node": "n", "gpus": [6, 7]}], "port": 29500, "resume": {"attempt": 1, "save": 5}}}"# => "16fb2c010201016e02060700fb3c73010105",
        MemberStarted: r#"{"member_started": {ATTEMPT, "rank": 3, "isolation": "limited"}}"# => "17fb2c0102030101",
        ProgressReported: r#"{"progress_reported": {ATTEMPT, "progress": {"step": 10, "total": 500}}}"# => "18fb2c01020a01fbf401",
        StopRequested: r#"{"stop_requested": {ATTEMPT, "order": {"reason": "time_limit", "manner": "save", "deadline": TIME}}}"# => "19fb2c01020100fd87d65778b9010000",
        MemberExited: r#"{"member_exited": {ATTEMPT, "rank": 3, "exit": {"status": {"code": 7}, "stopped": true, "finished": false, "tail": "x", "error": {"message": "m", "worker": 5, "is_echo": true}}}}"# => "1afb2c010203000e0100017801016d010501",
        MemberLost: r#"{"member_lost": {ATTEMPT, "rank": 3}}"# => "1bfb2c010203",
        AttemptSilenced: r#"{"attempt_silenced": {ATTEMPT}}"# => "1cfb2c0102",
        AttemptRecovered: r#"{"attempt_recovered": {ATTEMPT}}"# => "1dfb2c0102",
        AttemptEnded: r#"{"attempt_ended": {ATTEMPT, "outcome": "timed_out"}}"# => "1efb2c010203",
        SaveRequested: r#"{"save_requested": {ATTEMPT}}"# => "1ffb2c0102",
        CheckpointStarted: r#"{"checkpoint_started": {ATTEMPT, "save": 5, "entry": "e", "step": 10}}"# => "20fb2c0102050165010a00",
        PartUploaded: r#"{"part_uploaded": {ATTEMPT, "rank": 3, "part": {"bytes": "1Gi", "manifest": DIGEST}}}"# => "21fb2c010203fc00000040d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1",
        CheckpointCommitted: r#"{"checkpoint_committed": {"job": 300, "checkpoint": {"id": {"attempt": 2, "save": 5}, "epoch": 1, "entry": "e", "step": 10, "taken_at": TIME, "parts": [{"bytes": "1Gi", "manifest": DIGEST}]}, "keep": 3}}"# => "22fb2c010205010165010afd87d65778b901000001fc00000040d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1000003",
        CheckpointAbandoned: r#"{"checkpoint_abandoned": {ATTEMPT, "save": 5, "reason": "x"}}"# => "23fb2c0102050178",
        CheckpointDamaged: r#"{"checkpoint_damaged": {"job": 300, "checkpoint": {"attempt": 2, "save": 5}, "reason": "x"}}"# => "24fb2c0102050178",
        SaveScheduled: r#"{"save_scheduled": {ATTEMPT, "at": TIME}}"# => "25fb2c0102fd87d65778b9010000",
        NodeClosing: r#"{"node_closing": {"node": "n"}}"# => "26016e",
        PolicySet: r#"{"policy_set": {"policy": {"name":"afs-l","placement":"fgd","interval":"5s","restart_cost":"30s","min_run_factor":2,"node_settle":"30s","max_wait":"1h","defragment":true,"scatter":false,"tiresias_threshold":"1h","tiresias_promotion":8,"tiresias_order":"first-start"}}}"# => "27f07b226e616d65223a226166732d6c222c22706c6163656d656e74223a22666764222c22696e74657276616c223a223573222c22726573746172745f636f7374223a22333073222c226d696e5f72756e5f666163746f72223a322c226e6f64655f736574746c65223a22333073222c226d61785f77616974223a223168222c226465667261676d656e74223a747275652c2273636174746572223a66616c73652c2274697265736961735f7468726573686f6c64223a223168222c2274697265736961735f70726f6d6f74696f6e223a382c2274697265736961735f6f72646572223a2266697273742d7374617274227d",
        TenantsSet: r#"{"tenants_set": {"tenants": {"half_life":"1d","tenants":{"t":{"parent":"p","guarantee":{"h100":0.5},"limit":{"*":8},"weight":2.0,"max_priority":5,"regions":["east"],"max_queued":9,"max_running":3,"user":"u","share_gpus":true}}}}}"# => "28c77b2268616c665f6c696665223a223164222c2274656e616e7473223a7b2274223a7b22706172656e74223a2270222c2267756172616e746565223a7b2268313030223a302e357d2c226c696d6974223a7b222a223a387d2c22776569676874223a322e302c226d61785f7072696f72697479223a352c22726567696f6e73223a5b2265617374225d2c226d61785f717565756564223a392c226d61785f72756e6e696e67223a332c2275736572223a2275222c2273686172655f67707573223a747275657d7d7d",
        GpuQuarantined: r#"{"gpu_quarantined": {"node": "n", "gpu": "g", "reason": "x"}}"# => "29016e01670178",
        GpuReleased: r#"{"gpu_released": {"node": "n", "gpu": "g"}}"# => "2a016e0167",
        IntensityMeasured: r#"{"intensity_measured": {ATTEMPT, "heavy": true}}"# => "2bfb2c010201",
        NodeAtRisk: r#"{"node_at_risk": {"node": "n", "until": TIME, "source": "x"}}"# => "2c016efd87d65778b90100000178",
        NodeNoticeWithdrawn: r#"{"node_notice_withdrawn": {"node": "n"}}"# => "2d016e",
        JobSeeded: r#"{"job_seeded": {"job": 300, "checkpoint": {"id": {"attempt": 0, "save": 1}, "epoch": 1, "entry": "e", "taken_at": TIME, "parts": [], "origin": {"job": 4, "id": {"attempt": 2, "save": 5}}}}}"# => "2efb2c01000101016500fd87d65778b9010000000104020500",
        MemberStalled: r#"{"member_stalled": {ATTEMPT, "rank": 3, "stall": "no_progress"}}"# => "2ffb2c0102030101",
        MembersJoined: r#"{"members_joined": {ATTEMPT, "seats": [{"node": "n", "gpus": [6]}]}}"# => "30fb2c010201016e010600",
        MemberDismissed: r#"{"member_dismissed": {ATTEMPT, "rank": 3, "order": {"reason": "time_limit", "manner": "save", "deadline": TIME}}}"# => "31fb2c0102030100fd87d65778b9010000",
        LeasesExpired: r#"{"leases_expired": {"job": 300}}"# => "32fb2c01",
        KeyClaimed: r#"{"key_claimed": {"job": 300, "key": {"user": "k"}, "fingerprint": DIGEST}}"# => "33fb2c0100016bd1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1",
        RequestSettled: r#"{"request_settled": {"claim": DIGEST, "receipt": {"by": {"tenant": "t"}, "request": {"source": "s", "id": "i", "type": "t"}, "content": DIGEST, "kept_until": TIME, "outcome": {"Ok": {"jobs": [300]}}}}}"# => "34d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1fb14017b226279223a7b2274656e616e74223a2274227d2c2272657175657374223a7b22736f75726365223a2273222c226964223a2269222c2274797065223a2274227d2c22636f6e74656e74223a2264316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431222c227472616365706172656e74223a6e756c6c2c226b6570745f756e74696c223a22323033302d30312d33315431343a32303a30302e3030375a222c226f7574636f6d65223a7b224f6b223a7b226a6f6273223a5b3330305d2c226e6f6465223a6e756c6c2c226368616e676564223a66616c73652c227761726e696e6773223a5b5d7d7d7d",
        ClusterRestored: r#"{"cluster_restored": {"epoch": 2, "last_job": 300, "counts_from": 9}}"# => "3502fb2c0109",
        CheckpointsFound: r#"{"checkpoints_found": {"job": 300, "checkpoints": []}}"# => "36fb2c0100",
        StoreReached: r#"{"store_reached": {"region": "e"}}"# => "370165",
        StoreLost: r#"{"store_lost": {"region": "e"}}"# => "380165",
        StoreEmptied: r#"{"store_emptied": {"region": "e"}}"# => "390165",
        CopyStarted: r#"{"copy_started": {"job": 300, "checkpoint": {"attempt": 2, "save": 5}, "to": "e"}}"# => "3afb2c0102050165",
        CheckpointCopied: r#"{"checkpoint_copied": {"job": 300, "checkpoint": {"attempt": 2, "save": 5}, "to": "e", "keep": 3}}"# => "3bfb2c010205016503",
        CopyAbandoned: r#"{"copy_abandoned": {"job": 300, "reason": "x"}}"# => "3cfb2c010178",
        JobStranded: r#"{"job_stranded": {"job": 300}}"# => "3dfb2c01",
        TokenIssued: r#"{"token_issued": {"token": {"name": "a", "role": "member", "tenant": "t", "created_at": TIME, "hash": DIGEST}}}"# => "3ead7b226e616d65223a2261222c22726f6c65223a226d656d626572222c2274656e616e74223a2274222c22637265617465645f6174223a22323033302d30312d33315431343a32303a30302e3030375a222c22657870697265735f6174223a6e756c6c2c2268617368223a2264316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431643164316431227d",
        TokenRevoked: r#"{"token_revoked": {"name": "a"}}"# => "3f0161",
        CopiesDamaged: r#"{"copies_damaged": {"job": 300, "checkpoint": {"attempt": 2, "save": 5}, "regions": ["e"], "reason": "x"}}"# => "40fb2c0102050101650178",
    })
    .into()
}

fn batch_of(events: Vec<Event>) -> Batch {
    Batch {
        author: 9,
        after: BatchId { author: 8, seq: 7 },
        at: Timestamp(1000),
        events,
        deeds: Vec::new(),
    }
}

#[test]
fn every_event_keeps_its_bytes() {
    const NO_DEEDS: &str = "00";
    // The format's version, the author, the batch before, the time, and a count of one.
    let prefix = "01090807fbe80301";
    let batches =
        events().into_iter().map(|(event, golden)| (batch_of(vec![event]), golden + NO_DEEDS));
    assert_stored_as(prefix, batches);
}

#[test]
fn every_variant_inside_an_event_keeps_its_bytes() {
    assert_stored_as(
        "01",
        goldens!(Key {
            User: r#"{"user": "k"}"# => "00016b",
            Request: r#"{"request": UUID}"# => "0110000102030405060708090a0b0c0d0e0f",
            Successor: r#"{"successor": {"key": "k", "of": 300}}"# => "02016bfb2c01",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(JobOutcome {
            Succeeded: r#""succeeded""# => "00",
            Failed: r#"{"failed": {"reason": "x"}}"# => "010178",
            Cancelled: r#"{"cancelled": {"reason": "x"}}"# => "020178",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(HoldKind {
            Reservation: r#""reservation""# => "00",
            Destination: r#""destination""# => "01",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(StopManner {
            Save: r#""save""# => "00",
            Terminate: r#""terminate""# => "01",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(StopReason {
            Cancelled: r#""cancelled""# => "00",
            TimeLimit: r#""time_limit""# => "01",
            MemberFailed: r#"{"member_failed": {"rank": 3}}"# => "0203",
            LauncherExited: r#""launcher_exited""# => "03",
            Interrupted: r#"{"interrupted": "migrated"}"# => "0408",
            Stalled: r#"{"stalled": {"rank": 3}}"# => "0503",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(Interruption {
            Notice: r#"{"notice": {"node": "n"}}"# => "00016e",
            Drain: r#"{"drain": {"node": "n"}}"# => "01016e",
            NodeLost: r#"{"node_lost": {"node": "n"}}"# => "02016e",
            NodeFault: r#"{"node_fault": {"node": "n", "detail": "x"}}"# => "03016e0178",
            Suspended: r#""suspended""# => "04",
            CheckpointDamaged: r#"{"checkpoint_damaged": {"checkpoint": {"attempt": 2, "save": 5}}}"# => "050205",
            Preempted: r#"{"preempted": {"by": 300}}"# => "0601fb2c01",
            Resized: r#"{"resized": {"from": 8, "to": 4}}"# => "070804",
            Migrated: r#""migrated""# => "08",
            GpuFault: r#"{"gpu_fault": {"node": "n", "gpu": 3, "detail": "x"}}"# => "09016e030178",
            NeighbourOverran: r#"{"neighbour_overran": {"job": 300}}"# => "0afb2c01",
            Restored: r#""restored""# => "0b",
            CheckpointUnreachable: r#"{"checkpoint_unreachable": {"checkpoint": {"attempt": 2, "save": 5}}}"# => "0c0205",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(ExitStatus {
            Code: r#"{"code": -1}"# => "0001",
            Signal: r#"{"signal": 9}"# => "0112",
            NotRun: r#""not_run""# => "02",
            CannotStart: r#"{"cannot_start": "x"}"# => "030178",
            NodeFault: r#"{"node_fault": "x"}"# => "040178",
            CheckpointDamaged: r#"{"checkpoint_damaged": "x"}"# => "050178",
            Overran: r#"{"overran": "x"}"# => "060178",
            NeighbourOverran: r#"{"neighbour_overran": 300}"# => "07fb2c01",
            CarriedOn: r#""carried_on""# => "08",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(AttemptOutcome {
            Succeeded: r#""succeeded""# => "00",
            Failed: r#"{"failed": {"rank": 3}}"# => "0103",
            Interrupted: r#"{"interrupted": "migrated"}"# => "0208",
            TimedOut: r#""timed_out""# => "03",
            Cancelled: r#""cancelled""# => "04",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(Portion {
            Fraction: r#"{"fraction": {"milli": 250}}"# => "00fa",
            Mig: r#"{"mig": {"profile": "p", "start": 4, "size": 2}}"# => "0101700402",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(Isolation {
            Isolated: r#""isolated""# => "00",
            Limited: r#""limited""# => "01",
            Advisory: r#""advisory""# => "02",
        }),
    );
    assert_stored_as(
        "01",
        goldens!(Actor {
            Tenant: r#"{"tenant": "t"}"# => "000174",
            Admin: r#"{"admin": "a"}"# => "010161",
            Node: r#"{"node": "n"}"# => "02016e",
        }),
    );
}

#[test]
fn a_batch_keeps_who_caused_which_events() {
    let release = |job| Event::JobReleased { job: JobId(job) };
    let deed = Deed { by: Actor::Admin("a".parse().unwrap()), events: 1..3 };
    let batch = Batch { deeds: vec![deed], ..batch_of((1..=4).map(release).collect()) };
    let actors: Vec<_> = batch.records().map(|record| EventView::from(record).by).collect();
    assert_eq!(actors, [None, Some("admin:a".into()), Some("admin:a".into()), None]);
    assert_stored_as("01090807fbe803040b010b020b030b04", [(batch, "010101610103".into())]);
}

#[test]
fn every_event_can_be_shown_as_json() {
    let batch = batch_of(events().into_iter().map(|(event, _)| event).collect());
    let kinds: BTreeSet<_> = batch.records().map(|record| EventView::from(record).kind).collect();
    assert_eq!(kinds.len(), batch.events.len());
    assert_eq!(codec::from_json(&codec::to_json(&batch)), Ok(batch));
}

#[test]
fn every_event_has_a_public_type_whose_fields_hide_no_common_one() {
    use godwit_events::feed::{FeedEvent, Timeline};
    let batch = batch_of(events().into_iter().map(|(event, _)| event).collect());
    for record in batch.records() {
        let event =
            FeedEvent::new(Timeline { cluster: Default::default(), epoch: 1 }, record, None);
        assert!(event.fact().is_some(), "{event:?}");
        assert_eq!(codec::from_json(&codec::to_json(&event)), Ok(event));
    }
}

#[test]
fn a_batch_cut_short_anywhere_is_refused() {
    let bytes = codec::encode(&batch_of(events().into_iter().map(|(event, _)| event).collect()));
    for length in 0..bytes.len() {
        assert!(codec::decode::<Batch>(&bytes[..length]).is_err(), "{length} bytes");
    }
}

/// A tag, a time, a length and the data, three times.
const OUTPUT: &str = "11e80300000000000003000000ac751a0f6f6b0a\
    12e903000000000000020000000582e9f9ff00\
    13ea03000000000000010000000112395921";

fn frames() -> Vec<Frame> {
    let frame = |stream, at, data: &[u8]| Frame { stream, at: Timestamp(at), data: data.into() };
    vec![
        frame(Stream::Stdout, 1000, b"ok\n"),
        frame(Stream::Stderr, 1001, b"\xff\0"),
        frame(Stream::Note, 1002, b"!"),
    ]
}

#[test]
fn output_frames_keep_their_bytes() {
    let mut written = Vec::new();
    for Frame { stream, at, data } in frames() {
        write_frames(&mut written, stream, at, &data);
    }
    assert_eq!(hex(&written), OUTPUT);
}

#[test]
fn output_may_be_cut_at_any_byte() {
    let bytes = unhex(OUTPUT);
    let read = |pieces: Vec<&[u8]>| -> Vec<Frame> {
        let mut reader = FrameReader::default();
        pieces.into_iter().flat_map(|piece| reader.push(piece).unwrap()).collect()
    };
    for cut in 0..=bytes.len() {
        assert_eq!(read(vec![&bytes[..cut], &bytes[cut..]]), frames(), "cut at {cut}");
    }
    assert_eq!(read(bytes.chunks(1).collect()), frames());
}

#[test]
fn a_long_write_becomes_several_frames() {
    let mut written = Vec::new();
    write_frames(&mut written, Stream::Stdout, Timestamp(0), &vec![b'x'; 2 * MAX_FRAME_BYTES + 1]);
    let frames = FrameReader::default().push(&written).unwrap();
    let lengths: Vec<_> = frames.iter().map(|frame| frame.data.len()).collect();
    assert_eq!(lengths, [MAX_FRAME_BYTES, MAX_FRAME_BYTES, 1]);
}

#[test]
fn an_unknown_tag_or_an_impossible_length_is_damage() {
    for header in ["21e8030000000000000300000000000000", "11e8030000000000000100010000000000"] {
        assert_eq!(FrameReader::default().push(&unhex(header)), Err(DamagedOutput));
    }
}
