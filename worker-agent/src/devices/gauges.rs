//! Each card's use, as last measured. A scrape never waits for the driver.

use godwit_events::units::GpuAmount;
use godwit_telemetry::Gauges;

use super::gpus::{Gpus, lock};

impl Gpus {
    pub(crate) fn show(&self, gauges: &Gauges) {
        let allocated =
            gauges.gauge("godwit_agent_gpu_allocated_ratio", "The part that jobs have.");
        let busy =
            gauges.gauge("godwit_agent_gpu_busy_ratio", "The part of the time that they use it.");
        let used = gauges.gauge("godwit_agent_gpu_memory_used_bytes", "The memory that they use.");
        let memory = gauges.gauge("godwit_agent_gpu_memory_bytes", "The memory that it has.");
        let holders = lock(&self.holders);
        for (index, card) in self.cards.iter().enumerate() {
            let index = index.to_string();
            let labels = [("gpu", index.as_str()), ("gpu_model", &card.gpu.model)];
            let here: Vec<_> = holders.values().filter(|it| it.is_on(&card.gpu.uuid)).collect();
            let parts = here.iter().map(|it| it.hold.portion.as_ref());
            let milli: u32 = parts.map(|it| it.map_or(GpuAmount::WHOLE, |part| part.milli())).sum();
            allocated.add(GpuAmount(milli.into()).as_f64(), &labels);
            memory.add(card.gpu.memory.0 as f64, &labels);
            used.add(
                here.iter().filter_map(|it| it.load).map(|it| it.memory.0).sum::<u64>() as f64,
                &labels,
            );
            // Under MIG the driver does not tell, and 0 would say that the card is idle.
            let percents = here.iter().map(|it| it.load?.busy_percent.map(u32::from));
            if let Some(percent) = percents.sum::<Option<u32>>() {
                busy.add(f64::from(percent.min(100)) / 100.0, &labels);
            }
        }
    }
}
