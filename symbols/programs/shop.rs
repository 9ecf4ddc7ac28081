//! `discount` is always inlined into `price`, which is never inlined.

#[inline(always)]
fn discount(amount: u64) -> u64 {
    amount % 7 * amount / 13
}

#[inline(never)]
fn price(items: u64) -> u64 {
    let mut total = 0;
    for item in 0..items {
        total += discount(item + total);
    }
    total
}

fn main() {
    println!("{}", price(std::env::args().count() as u64));
}
