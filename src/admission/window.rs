//! Maintenance windows, in their own time zones.

use jiff::{Timestamp, ToSpan, civil::Time, tz::TimeZone};

use crate::{api::Window, text::quote};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    pub open: bool,
    /// When a window next opens or, if one is open, closes.
    pub changes_at: Option<Timestamp>,
}

/// No windows means always open.
pub fn schedule(windows: &[Window], now: Timestamp) -> Result<Schedule, String> {
    let mut spans = Vec::new();
    for window in windows {
        spans.extend(occurrences(window, now)?);
    }
    let closes = spans.iter().filter(|(start, end)| (*start..*end).contains(&now)).map(|(_, end)| *end).max();
    let opens = spans.iter().map(|(start, _)| *start).filter(|start| *start > now).min();
    Ok(Schedule { open: windows.is_empty() || closes.is_some(), changes_at: closes.or(opens) })
}

/// From yesterday to two weeks on, in case a change of the clocks swallows the next one.
fn occurrences(window: &Window, now: Timestamp) -> Result<Vec<(Timestamp, Timestamp)>, String> {
    let name = window.time_zone.as_deref().unwrap_or("UTC");
    let zone = (TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()))
        .ok_or_else(|| format!("unknown timeZone \"{}\": use an IANA name such as Europe/Berlin", quote(name)))?;
    let (start, end) = (time_of_day(&window.start)?, time_of_day(&window.end)?);
    let today = zone.to_datetime(now).date();
    let occurrence = |offset: i64| {
        let day = today.checked_add(offset.days()).ok()?;
        let last_day = if end > start { day } else { day.tomorrow().ok()? };
        let listed = window.days.is_empty()
            || window.days.iter().any(|listed| *listed as i8 == day.weekday().to_monday_zero_offset());
        let span =
            (zone.to_timestamp(day.to_datetime(start)).ok()?, zone.to_timestamp(last_day.to_datetime(end)).ok()?);
        (listed && span.0 < span.1).then_some(span)
    };
    Ok((-1..=14).filter_map(occurrence).collect())
}

fn time_of_day(text: &str) -> Result<Time, String> {
    let clock = if text == "24:00" { "00:00" } else { text };
    Time::strptime("%H:%M", clock).map_err(|_| format!("\"{}\" is not a time of day such as 22:00", quote(text)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Day::{self, *};

    fn window(days: &[Day], start: &str, end: &str, zone: &str) -> Window {
        Window { days: days.into(), start: start.into(), end: end.into(), time_zone: Some(zone.into()) }
    }

    #[test]
    fn windows_follow_midnight_and_daylight_saving() {
        let night = window(&[Sat], "22:00", "04:00", "Europe/Berlin");
        let skipped = window(&[Sun], "02:00", "03:00", "Europe/Berlin");
        let all_day = window(&[Mon], "0:00", "24:00", "UTC");
        for (window, now, open, changes_at) in [
            (&night, "2027-01-02T20:59:59Z", false, "2027-01-02T21:00:00Z"),
            (&night, "2027-01-02T21:00:00Z", true, "2027-01-03T03:00:00Z"),
            (&night, "2027-01-03T02:59:59Z", true, "2027-01-03T03:00:00Z"),
            (&night, "2027-01-03T03:00:00Z", false, "2027-01-09T21:00:00Z"),
            // The night is an hour shorter in March and an hour longer in October.
            (&night, "2027-03-27T21:00:00Z", true, "2027-03-28T02:00:00Z"),
            (&night, "2027-10-30T20:00:00Z", true, "2027-10-31T03:00:00Z"),
            (&skipped, "2027-03-27T12:00:00Z", false, "2027-04-04T00:00:00Z"),
            (&all_day, "2027-01-04T23:59:00Z", true, "2027-01-05T00:00:00Z"),
        ] {
            let expected = Schedule { open, changes_at: Some(changes_at.parse().unwrap()) };
            assert_eq!(
                schedule(std::slice::from_ref(window), now.parse().unwrap()),
                Ok(expected),
                "{window:?} at {now}"
            );
        }
    }

    #[test]
    fn an_unknown_zone_is_named() {
        let error = schedule(&[window(&[], "01:00", "02:00", "Europe/Atlantis")], Timestamp::UNIX_EPOCH).unwrap_err();
        assert!(error.contains("Europe/Atlantis"), "{error}");
    }
}
