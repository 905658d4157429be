mod checker;
mod job;
mod scenarios;
