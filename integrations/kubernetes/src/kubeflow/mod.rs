//! Kubeflow's objects, as Godwit's jobs. Their operators make the pods, and the bridge binds them.
//!
//! | module | its job |
//! |---|---|
//! | `admission` | submits an object's job, or makes a job's object |
//! | `order` | gathers what the leader wants of a job |
//! | `matching` | finds its object, and that object's pods |
//! | `record` | keeps on the object what has been done with it |
//! | `course` | starts, resizes and stops it |
//! | `binding`, `seating` | put its pods on nodes |
//! | `verdict` | weighs its operator's word that it has ended |
//! | `queue` | looks after it while its job has no place |
//! | `output` | hears of its progress |
//! | `events` | tells its owner |
//! | `orphans` | clears up after a deleted one |

mod admission;
mod binding;
mod course;
mod events;
mod matching;
mod order;
mod orphans;
mod output;
mod queue;
mod record;
mod seating;
mod verdict;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use godwit_events::{Exit, ExitStatus};
use godwit_kubeflow::{Gang, read};
use tokio::time::Instant;

use self::admission::read_whole;
use self::course::Course;
use self::events::Events;
use self::matching::{Pods, Unclaimed};
use self::order::Order;
use self::orphans::Orphans;
use self::output::Listener;
use self::record::{Record, Stage};
use crate::bridge::Bridge;
use crate::cluster::{Complaint, Object, Phase, Pod, Trouble, View};
use crate::nodes::{Duties, Reports};

/// The most of a pass that goes to jobs that have no place, so that they delay no other.
const TIME_FOR_THE_QUEUE: Duration = Duration::from_millis(500);

pub(crate) struct Kubeflow {
    bridge: Arc<Bridge>,
    events: Events,
    orphans: Orphans,
    /// By uid.
    notes: HashMap<String, Notes>,
    complaint: Complaint,
}

/// What is remembered of an object only to spare requests.
#[derive(Default)]
struct Notes {
    gang: Option<Gang>,
    listener: Option<Listener>,
    /// When the leader was last asked about it, and the object's version then.
    asked: Option<(Instant, String)>,
    is_moving: bool,
    /// When its job was last seen to have a place.
    placed: Option<Instant>,
    complaint: Complaint,
}

impl Kubeflow {
    pub(crate) fn new(bridge: &Arc<Bridge>) -> Self {
        let (orphans, notes, complaint) = Default::default();
        Self { bridge: Arc::clone(bridge), events: Events::new(bridge), orphans, notes, complaint }
    }

    pub(crate) async fn pass(&mut self, view: &View, duties: &Duties) -> Reports {
        self.notes.retain(|uid, _| view.objects.contains_key(uid));
        self.events.forget_the_deleted(view);
        let pods = Pods::new(view, &self.bridge.settings.scheduler_name);
        let mut objects = Unclaimed::default();
        for object in view.objects.values().filter(|object| !object.is_being_deleted()) {
            objects.add(object, self.record_on(object));
        }

        let mut reports = Reports::new();
        for (job, order) in &Order::all(duties) {
            let stepped = match objects.take(view, order) {
                Some((object, record)) => {
                    self.run(view, duties, order, object, record, pods.of(object)).await
                }
                None => self.do_without(view, order).await,
            };
            match stepped {
                Ok(more) => reports.extend(more),
                Err(Trouble::Refused(why)) => {
                    reports.extend(
                        order.report(false, Some(Exit::from(ExitStatus::CannotStart(why)))),
                    );
                }
                Err(Trouble::Passing(why)) => {
                    self.complaint.make(format!("job {job} is held up: {why}"))
                }
                Err(Trouble::Stale) => {}
            }
        }

        let mut objects = objects.rest();
        // Those that have waited longest for a look come first, and new ones in order of arrival.
        objects.sort_by_cached_key(|(object, _)| {
            let asked = self.notes.get(&object.uid).and_then(|notes| Some(notes.asked.as_ref()?.0));
            (
                asked,
                object.at(&["metadata", "creationTimestamp"]).as_str(),
                object.version().parse::<u64>().ok(),
            )
        });
        let until = Instant::now() + TIME_FOR_THE_QUEUE;
        for (object, record) in objects {
            let may_ask = Instant::now() < until;
            let stepped = match record {
                Some(record) => {
                    self.wait(view, duties, object, &record, pods.of(object), may_ask).await
                }
                None if may_ask && !object.has_verdict() => self.admit(view, object).await,
                None => Ok(()),
            };
            if let Err(Trouble::Refused(why) | Trouble::Passing(why)) = stepped {
                self.notes_on(object).complaint.make(format!("{object} is held up: {why}"));
            }
        }
        if let Err(trouble) = self.orphans.sweep(&self.bridge, view).await {
            self.complaint.make(format!("cannot clear up after deleted objects: {trouble}"));
        }
        reports
    }

    fn notes_on(&mut self, object: &Object) -> &mut Notes {
        self.notes.entry(object.uid.clone()).or_default()
    }

    /// An unfinished job of another Godwit cluster is submitted again, to this one.
    fn record_on(&self, object: &Object) -> Option<Record> {
        let is_ours = |record: &Record| {
            record.cluster.zip(self.bridge.board.cluster()).is_none_or(|(a, b)| a == b)
        };
        Record::on(object).filter(|record| record.stage == Stage::Ended || is_ours(record))
    }

    /// For an object whose job has a place.
    async fn run<'a>(
        &mut self,
        view: &'a View,
        duties: &'a Duties,
        order: &Order<'a>,
        object: &'a Object,
        record: Option<Record>,
        pods: Vec<&'a Pod>,
    ) -> Result<Reports, Trouble> {
        let (bridge, member) = (&self.bridge, order.first());
        self.orphans.note(&object.uid, &member.tenant, member.attempt.job);
        let record = record
            .unwrap_or_else(|| Record::new(object, bridge.board.cluster(), member.attempt.job));
        let notes = self.notes.entry(object.uid.clone()).or_default();
        (notes.asked, notes.is_moving, notes.placed) = (None, true, Some(Instant::now()));
        let gang = match &mut notes.gang {
            Some(gang) => gang,
            unread => {
                unread.insert(match read_whole(bridge, &object.body, &object.namespace).await {
                    // Its runtime may have gone since it started, which is no reason to end it.
                    Err(trouble @ Trouble::Refused(_)) if member.started => {
                        read(&object.body, None).map_err(|_| trouble)?.gang
                    }
                    whole => whole?.gang,
                })
            }
        };
        let lead = pods.first().filter(|pod| pod.phase != Phase::Pending);
        if let Some(lead) =
            lead.filter(|lead| notes.listener.as_ref().is_none_or(|it| it.pod != lead.uid))
        {
            notes.listener = Some(Listener::start(bridge, lead));
        }
        let mut course = Course {
            bridge,
            view,
            duties,
            events: &mut self.events,
            object,
            record: &record,
            pods,
        };
        let mut reports = course.follow(order, gang).await?;
        if record.attempt != member.attempt.number {
            notes.listener.take_if(|_| record.is_suspended());
        } else if let Some((listener, (_, report))) =
            notes.listener.as_mut().zip(reports.first_mut())
        {
            listener.add_to(report, member, gang.total_steps);
        }
        Ok(reports)
    }

    /// For a job that has a place, and no object.
    async fn do_without(&mut self, view: &View, order: &Order<'_>) -> Result<Reports, Trouble> {
        let member = order.first();
        match &order.workload.manifest {
            _ if order.stop.is_some() => {
                return Ok(order.report(false, Some(Exit::from(ExitStatus::NotRun))));
            }
            Some(manifest) if !member.started => {
                admission::create(&self.bridge, view, order, manifest).await?
            }
            None if order
                .workload
                .uid
                .iter()
                .any(|uid| view.objects.get(uid).is_some_and(|it| !it.is_being_deleted())) =>
            {
                return Err(Trouble::Refused("its object belongs to another job or tenant".into()));
            }
            None if orphans::exists(&self.bridge, order.workload).await? => {}
            _ => orphans::cancel(&self.bridge, &member.tenant, member.attempt.job).await?,
        }
        Ok(Reports::new())
    }
}
