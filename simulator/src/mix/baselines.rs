//! The simpler ways to share a cluster.
//!
//! Each gives whole cards, acts the moment that a job arrives or ends, and never stops a job. So
//! their jobs start once, never save, and run at full speed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::Range;

use godwit_events::Timestamp;

use super::{Fate, GPUS_PER_NODE, Mix};
use crate::engine::{seconds, span};

#[derive(Clone, Copy)]
pub(super) enum Baseline {
    /// Each tenant has nodes of its own, and starts its oldest job that fits there.
    Static,
    /// Tenants take turns to start their oldest job that fits anywhere. One with none is passed.
    RoundRobin,
    /// One queue. Nobody passes the oldest job.
    Fcfs,
}

/// Nodes, each with the GPUs taken there.
type Seats = Vec<(usize, u32)>;

struct Cluster<'a> {
    mix: &'a Mix,
    now: Timestamp,
    /// The free GPUs of each node.
    free: Vec<u32>,
    /// For each team and size, the waiting tasks, oldest first.
    queues: Vec<BTreeMap<u32, VecDeque<usize>>>,
    running: BinaryHeap<Reverse<(Timestamp, Seats)>>,
    /// The team that round-robin asks next.
    turn: usize,
    fates: Vec<Fate>,
}

impl Baseline {
    pub(super) fn run(self, mix: &Mix) -> Vec<Fate> {
        let mut cluster = Cluster {
            mix,
            now: Timestamp(0),
            free: vec![GPUS_PER_NODE; (mix.gpus() / GPUS_PER_NODE) as usize],
            queues: vec![BTreeMap::new(); mix.teams.len()],
            running: BinaryHeap::new(),
            turn: 0,
            fates: vec![Fate::default(); mix.tasks.len()],
        };
        let mut arrivals = mix.tasks.iter().enumerate().peekable();
        loop {
            let finish = cluster.running.peek().map(|Reverse((at, _))| *at);
            let arrival = arrivals.peek().map(|(_, task)| task.arrival);
            let Some(now) = finish.into_iter().chain(arrival).min() else { return cluster.fates };
            cluster.advance(now);
            while let Some((place, task)) = arrivals.next_if(|(_, task)| task.arrival <= now) {
                cluster.queues[task.team].entry(task.cards()).or_default().push_back(place);
            }
            while let Some((place, seats)) = cluster.choose(self) {
                cluster.start(place, seats);
            }
        }
    }
}

impl Cluster<'_> {
    fn advance(&mut self, now: Timestamp) {
        self.now = now;
        while self.running.peek().is_some_and(|Reverse((at, _))| *at <= now) {
            let seats = self.running.pop().into_iter().flat_map(|Reverse((_, seats))| seats);
            seats.for_each(|(node, gpus)| self.free[node] += gpus);
        }
    }

    fn choose(&self, baseline: Baseline) -> Option<(usize, Seats)> {
        let (teams, anywhere) = (self.queues.len(), 0..self.free.len());
        match baseline {
            Baseline::Static => (0..teams).find_map(|team| self.oldest(team, &self.own(team))),
            Baseline::RoundRobin => {
                (self.turn..self.turn + teams).find_map(|turn| self.oldest(turn % teams, &anywhere))
            }
            Baseline::Fcfs => self.seat((0..teams).flat_map(|t| self.heads(t)).min()?, &anywhere),
        }
    }

    fn own(&self, team: usize) -> Range<usize> {
        let teams = &self.mix.teams;
        let first: u32 = teams[..team].iter().map(|before| before.nodes).sum();
        first as usize..(first + teams[team].nodes) as usize
    }

    /// If the oldest of a size does not fit, neither do the others.
    fn heads(&self, team: usize) -> impl Iterator<Item = usize> {
        self.queues[team].values().filter_map(|queue| queue.front().copied())
    }

    /// The team's oldest task that fits on these nodes.
    fn oldest(&self, team: usize, nodes: &Range<usize>) -> Option<(usize, Seats)> {
        self.heads(team).filter_map(|place| self.seat(place, nodes)).min()
    }

    /// On the fewest nodes that could hold it, as under Godwit. Its last part, or its only one,
    /// goes on the fullest node with room.
    fn seat(&self, place: usize, nodes: &Range<usize>) -> Option<(usize, Seats)> {
        let gpus = self.mix.tasks[place].cards();
        let mut seats: Seats = nodes.clone().map(|node| (node, self.free[node])).collect();
        seats.sort_by_key(|(_, free)| Reverse(*free));
        let others = seats.split_off(gpus.div_ceil(GPUS_PER_NODE) as usize - 1);
        let rest = gpus - seats.iter().map(|(_, free)| free).sum::<u32>();
        let roomy = others.into_iter().filter(|(_, free)| *free >= rest);
        seats.push((roomy.min_by_key(|(_, free)| *free)?.0, rest));
        Some((place, seats))
    }

    fn start(&mut self, place: usize, seats: Seats) {
        let task = &self.mix.tasks[place];
        self.queues[task.team].entry(task.cards()).or_default().pop_front();
        self.turn = task.team + 1;
        seats.iter().for_each(|(node, gpus)| self.free[*node] -= gpus);
        let first_step = self.now + task.start;
        let finish = first_step + span(task.work.seconds());
        let in_window = seconds(self.mix.last_arrival().since(first_step));
        self.fates[place] = Fate {
            finish,
            waited: self.now.since(task.arrival),
            restarts: 0,
            steps_in_window: (in_window * task.work.steps_per_second).min(task.work.steps),
        };
        self.running.push(Reverse((finish, seats)));
    }
}
