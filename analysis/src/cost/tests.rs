use super::*;

#[test]
fn a_price_is_for_an_hour_unless_it_says_otherwise() {
    let per_month = |text: &str| text.parse::<Price>().ok().map(|price| price.per_month.round());
    assert_eq!(["0.1", "0.1/hour", "2.4/day", "73/month", "876/year"].map(per_month), [Some(73.0); 5]);
    assert_eq!(["", "$3", "-1", "inf", "3/week"].map(per_month), [None; 5]);
}

#[test]
fn options_are_written_as_they_are_read() {
    let options: Options = "price=0.04,period=10ms,duration=90s".parse().unwrap();
    assert_eq!(options.to_string().parse(), Ok(options));
    assert!("period=0s".parse::<Options>().unwrap_err().starts_with("period: "));
    assert!("cost=1".parse::<Options>().unwrap_err().contains("price, period and duration"));
}

#[test]
fn code_comes_last_in_a_breakdown() {
    assert_eq!("service, zone,library".parse::<CostBy>().unwrap().within.len(), 2);
    assert_eq!("library,service".parse::<CostBy>().unwrap_err(), "library must come last, as in service,library");
    assert!("service,".parse::<CostBy>().is_err());
}
