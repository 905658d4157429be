//! The commands of a script. To add one, give it an arm in [`Cluster::run`] and a row here.
//!
//! | command | what happens |
//! |---|---|
//! | `nodes 2x8 [HARDWARE]` | two nodes of eight GPUs join, named `n1`, `n2`, ... |
//! | `replace NODE 8 [HARDWARE]` | another machine joins under the name |
//! | `rejoin NODE [address=] [kube=...]` | the agent restarts, and keeps its jobs |
//! | `drain NODE [30s]`, `notice NODE 30s`, `uncordon NODE`, `remove NODE` | as an operator would |
//! | `cut NODE`, `silent NODE`, `hear NODE` | its link breaks; its lease runs out too; it is back |
//! | `leases-over` | the leader has waited out the members that are cut off |
//! | `quirk NODE slow-start\|slow-upload\|failing-upload\|none` | how the agent behaves from now |
//! | `submit NAME [key=] [rerun] [request=1] [from=JOB] {gpus: 4}` | the map is a job file, less `name` and `run` |
//! | `cancel\|suspend\|suspend-now\|resume\|ask-to-save [JOB...] [label=a=b] [key=]` | as a user would |
//! | `tenant NAME` | who the user is from now |
//! | `exit JOB [rank=] [code=\|fault=\|damaged=\|unstartable=\|overran=\|neighbour=] [finished] [tail=]` | processes end |
//! | `exit JOB ... error=TEXT [echo]` | with a first error, which may only say that a peer went |
//! | `warn NODE 30s\|at-risk\|withdrawn` | its provider tells the agent so |
//! | `stall JOB [rank=] [quiet\|stuck]` | the agent finds the processes still, or no longer |
//! | `save JOB ENTRY [step=] [rank=]` | the job completes a checkpoint entry |
//! | `store REGION... [lost\|emptied]` | the leader reaches these stores, or finds them so |
//! | `copy JOB [failed=\|damaged=]` | the copy that is under way ends |
//! | `forge NODE {...}` | the agent sends this member report, true or not |
//! | `advance 60s`, `jump 60s` | time passes, with the leader awake or asleep |
//! | `forget` | finished jobs that are due leave live state |
//! | `failover` | a new leader takes over, with the state from a snapshot |
//! | `orphan` | a deposed leader's second batch reaches the log without its first |
//! | `why JOB`, `status JOB`, `usage` | what a user is shown |
//!
//! Those for policies, resizing and moving are in [`crate::elastic`], and those for tenants and
//! shared cards in [`crate::sharing`]. [`crate::kubernetes`] has the words for a bridge's nodes.
//!
//! `HARDWARE` is any of `model=h100,a100` (dealt out in turn), `region=`, `zone=`, `rack=`, `spot`,
//! `containers`, `cpus=`, `memory=`, `address=`, `nvlink=4` (GPUs to an island) and `mig=switch|on|1g.10gb@0,...`.

use godwit_events::agent::{Join, Report, Warning};
use godwit_events::api::{ApiError, CheckpointRef, ErrorCode, Selection};
use godwit_events::spec::{self, JobSpec};
use godwit_events::units::Span;
use godwit_events::{
    Checkpoint, ExitStatus, FirstError, Incarnation, JobId, Key, NodeInfo, NodeName, Origin,
    Progress, Rank, Stall,
};
use godwit_scheduler::{Action, Answer, Draft, Input, State, Submission};
use uuid::Uuid;

use crate::agent::{Agent, Member, hardware, quirk};
use crate::cluster::Cluster;
use crate::show;
use crate::words::Words;

/// What a command has to say, apart from its events.
pub(crate) type Said = Result<Vec<String>, ApiError>;

impl Cluster {
    /// Runs one command, and then lets the agents react.
    pub(crate) fn run(&mut self, line: &str) -> Said {
        let mut words = Words::new(line);
        let said = self.dispatch(&mut words)?;
        words.finish();
        self.settle();
        Ok(said)
    }

    fn dispatch(&mut self, words: &mut Words) -> Said {
        match words.next::<String>().as_str() {
            "nodes" => self.add_nodes(words)?,
            "replace" => {
                let (node, gpus) = (words.next(), words.next());
                self.boot(node, hardware(gpus, words))?;
            }
            "rejoin" => self.rejoin(words)?,
            "drain" => {
                self.tell(Input::Drain { node: words.next(), within: words.maybe_next() })?
            }
            "notice" => self.tell(Input::Notice { node: words.next(), within: words.next() })?,
            "warn" => {
                let (agent, source) = (self.agent(&words.next()), "the cloud".to_owned());
                agent.warning = Some(match words.next::<String>().as_str() {
                    "at-risk" => Warning::AtRisk { source },
                    "withdrawn" => Warning::Withdrawn,
                    within => Warning::Reclaim { within: within.parse().unwrap(), source },
                });
            }
            "stall" => {
                let stall = [("quiet", Stall::Quiet), ("stuck", Stall::NoProgress)]
                    .into_iter()
                    .find(|(word, _)| words.flag(word));
                self.processes(words)?
                    .into_iter()
                    .for_each(|member| member.stall = stall.map(|(_, stall)| stall));
            }
            "uncordon" => self.tell(Input::Uncordon(words.next()))?,
            "remove" => self.tell(Input::RemoveNode(words.next()))?,
            "cut" => self.agent(&words.next()).connected = false,
            "silent" => {
                let node = words.next();
                self.agent(&node).connected = false;
                self.tell(Input::Silent(vec![node]))?;
            }
            "hear" => {
                let agent = self.agent(&words.next());
                (agent.connected, agent.reported) = (true, None);
            }
            "quirk" => {
                let agent = self.agent(&words.next());
                agent.quirk = quirk(&words.next::<String>());
            }
            "submit" => return self.submit(words),
            "cancel" => return self.control(Action::Cancel, words),
            "suspend" => return self.control(Action::Suspend, words),
            "resume" => return self.control(Action::Resume, words),
            "suspend-now" => return self.control(Action::SuspendNow, words),
            "ask-to-save" => return self.control(Action::Save, words),
            "leases-over" => {
                let cut = self.state.cut_off().map(|(cut, _)| cut).collect::<Vec<_>>();
                cut.into_iter().try_for_each(|cut| self.tell(Input::LeasesOver(cut)))?;
            }
            "store" => self.store_news(words)?,
            "copy" => self.end_copy(words)?,
            "tenant" => self.tenant = words.next(),
            "exit" => self.exit(words)?,
            "save" => self.save(words)?,
            "forge" => self.forge(words)?,
            "advance" => self.advance(words.next()),
            "jump" => self.jump(self.now + words.next::<Span>()),
            "forget" => {
                let due = self.state.forgettable(&self.settings, self.now, usize::MAX);
                self.tell(Input::Forget(due))?;
            }
            "failover" => {
                self.state = State::from_snapshot(&self.state.to_snapshot()).unwrap();
                self.author += 1;
                self.step(None)?;
            }
            "orphan" => return self.orphan(),
            "why" => return Ok(show::why(&self.state.why(self.job(words)?, self.now).unwrap())),
            "status" => {
                return Ok(show::status(&self.state.job_view(self.job(words)?, self.now).unwrap()));
            }
            "usage" => return Ok(self.state.node_views().iter().map(show::usage).collect()),
            other => return self.dispatch_sharing(other, words),
        }
        Ok(Vec::new())
    }

    pub(crate) fn tell(&mut self, input: Input) -> Result<(), ApiError> {
        self.step(Some(input)).map(drop)
    }

    pub(crate) fn job(&self, words: &mut Words) -> Result<JobId, ApiError> {
        self.state.resolve(&self.tenant, &words.next())
    }

    pub(crate) fn agent(&mut self, node: &NodeName) -> &mut Agent {
        self.agents.get_mut(node).expect("the node has joined")
    }

    fn add_nodes(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let shape: String = words.next();
        let (count, gpus) = shape.split_once('x').expect("a shape such as 2x8");
        let info = hardware(gpus.parse().unwrap(), words);
        (0..count.parse().unwrap()).try_for_each(|_: u32| {
            self.boot(format!("n{}", self.agents.len() + 1).parse().unwrap(), info.clone())
        })
    }

    fn boot(&mut self, node: NodeName, info: NodeInfo) -> Result<(), ApiError> {
        let fresh = Uuid::from_u128(self.state.head().seq.into());
        let incarnation = Incarnation { disk: fresh, boot: fresh };
        self.agents.insert(node.clone(), Agent::new(Join { cluster: None, incarnation, info }));
        self.rejoin(&mut Words::new(node.as_str()))
    }

    fn rejoin(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let node: NodeName = words.next();
        let agent = self.agent(&node);
        agent.connected = true;
        let info = &mut agent.join.info;
        info.address = words.option("address").unwrap_or(info.address.clone());
        if let Some(cluster) = words.option("kube") {
            info.kubernetes = Some(crate::kubernetes::node(cluster, words));
        }
        let join = agent.join.clone();
        self.tell(Input::Join { node, join })
    }

    fn submit(&mut self, words: &mut Words) -> Said {
        let request = words.option("request").map(|n| Key::Request(Uuid::from_u128(n)));
        let key = words.option("key").map(Key::User).or(request.clone());
        let rerun_failed = words.flag("rerun");
        let resume_from: Option<CheckpointRef> = words.option("from");
        let from = resume_from.as_ref().map(|from| self.state.resolve(&self.tenant, &from.job));
        let from = from.transpose()?;
        let from = from.and_then(|job| {
            let last = self.state.kept_checkpoints(job).last()?;
            Some(Checkpoint { origin: Some(Origin { job, id: last.id }), ..last.clone() })
        });
        let spec = job_file(words);
        let (tenant, known) = (self.tenant.clone(), self.state.head().seq);
        let (seed, plain) = (from.map(Ok), Submission::new(tenant, spec));
        let job = Submission { key, rerun_failed, request, resume_from, seed, ..plain };
        let input = Input::SubmitWith(job.into());
        let Answer::Submitted(job) = self.step(Some(input))? else { panic!("another answer") };
        let is_repeat = self.state.submitted_seq(job.id).is_none_or(|seq| seq <= known);
        let repeat = is_repeat.then(|| format!("job {}, existing: {}", job.id, job.existing));
        Ok(repeat.into_iter().chain(job.warnings.iter().map(|w| format!("warning: {w}"))).collect())
    }

    fn control(&mut self, action: Action, words: &mut Words) -> Said {
        let (selector, key) = (words.option("label"), words.option("key"));
        let jobs = std::iter::from_fn(|| words.maybe_next()).collect();
        let (tenant, selection) = (self.tenant.clone(), Selection { jobs, selector, key });
        let input = Input::Control { tenant, action, selection };
        let Answer::Controlled(answer) = self.step(Some(input))? else { panic!("another answer") };
        let unchanged = answer.unchanged.iter();
        Ok(unchanged
            .map(|job| format!("job {} is unchanged: {}", job.id, job.state.as_str()))
            .collect())
    }

    /// The job's live processes: of any attempt, unless `attempt=` or `rank=` narrows them.
    pub(crate) fn processes(&mut self, words: &mut Words) -> Result<Vec<&mut Member>, ApiError> {
        let (rank, attempt) = (words.option::<Rank>("rank"), words.option::<u32>("attempt"));
        let job = self.job(words)?;
        let members = self.agents.values_mut().flat_map(|agent| agent.members.values_mut());
        let is_meant = |member: &&mut Member| {
            member.is_running(job)
                && member.has_command()
                && rank.is_none_or(|rank| rank == member.assignment.rank)
                && attempt.is_none_or(|number| number == member.assignment.attempt.number)
        };
        let members: Vec<_> = members.filter(is_meant).collect();
        if members.is_empty() {
            return Err(ApiError::new(ErrorCode::NotFound, "no such process is running"));
        }
        Ok(members)
    }

    fn exit(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let status = (words.option("fault").map(ExitStatus::NodeFault))
            .or(words.option("damaged").map(ExitStatus::CheckpointDamaged))
            .or(words.option("unstartable").map(ExitStatus::CannotStart))
            .or(words.option("overran").map(ExitStatus::Overran))
            .or(words.option("neighbour").map(|id| ExitStatus::NeighbourOverran(JobId(id))))
            .unwrap_or(ExitStatus::Code(words.option("code").unwrap_or(0)));
        let (finished, tail) =
            (words.flag("finished"), words.option::<String>("tail").unwrap_or_default());
        let is_echo = words.flag("echo");
        let error =
            words.option("error").map(|message| FirstError { message, worker: None, is_echo });
        for member in self.processes(words)? {
            member.end(status.clone(), finished, &tail);
            member.exit.iter_mut().for_each(|exit| exit.error.clone_from(&error));
        }
        Ok(())
    }

    fn save(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let step = words.option("step");
        let members = self.processes(words)?;
        let entry: String = words.next();
        for member in members {
            member.entry = Some((entry.clone(), step));
            member.progress = step.map(|step| Progress { step, total: None }).or(member.progress);
        }
        Ok(())
    }

    fn forge(&mut self, words: &mut Words) -> Result<(), ApiError> {
        let node = words.next();
        let member = spec::read_value(format!("{{{}}}", words.map).as_bytes()).unwrap();
        let members = vec![serde_json::from_value(member).unwrap()];
        let agent = self.agent(&node);
        let report = Report { members, ..agent.report().expect("the agent has had a set") };
        self.tell(Input::Report { node, report })
    }

    fn orphan(&mut self) -> Said {
        let submit = |state: State, author| {
            let mut draft = Draft::new(state, &self.settings, self.now);
            let (tenant, spec) = (
                self.tenant.clone(),
                JobSpec::parse(b"{name: racer, run: work, gpus: 0}").unwrap(),
            );
            draft
                .decide(Input::Submit { tenant, spec, key: None, workdir: None, traceparent: None })
                .unwrap();
            draft.plan();
            draft.finish(author)
        };
        // The lost batch is as long as the new leader's, so only their authors tell them apart.
        let lost = submit(self.state.clone(), self.author);
        let orphan = submit(lost.state, self.author).batch.unwrap();
        let winner = submit(self.state.clone(), self.author + 1);
        assert_eq!(orphan.after.seq, winner.state.head().seq);
        self.log.extend(winner.batch);
        assert!(self.follower.apply(self.log.last().unwrap()));
        (self.state, self.author) = (winner.state, self.author + 1);
        let applied = self.follower.apply(&orphan);
        self.step(None)?;
        Ok(vec![format!("the orphan was {}", if applied { "applied" } else { "dropped" })])
    }
}

pub(crate) fn job_file(words: &mut Words) -> JobSpec {
    let file = format!("{{name: {}, run: work, {}}}", words.next::<String>(), words.map);
    JobSpec::parse(file.as_bytes()).unwrap()
}
