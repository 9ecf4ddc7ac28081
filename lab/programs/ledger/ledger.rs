//! Books as many orders as its argument says.

#[inline(always)]
fn checksum(mut x: u64) -> u64 {
    for _ in 0..1500 {
        x = (x ^ x >> 29).wrapping_mul(0xbf58476d1ce4e5b9);
    }
    x
}

#[inline(never)]
fn parse_order(mut x: u64) -> u64 {
    for _ in 0..1500 {
        x = (x ^ x >> 31).wrapping_mul(0x9e3779b97f4a7c15);
    }
    x
}

#[inline(never)]
fn check_stock(mut x: u64) -> u64 {
    for _ in 0..1200 {
        x = (x ^ x >> 23).wrapping_mul(0x2127599bf4325c37);
    }
    x
}

#[inline(never)]
fn price_order(mut x: u64) -> u64 {
    for _ in 0..4500 {
        x = (x ^ x >> 27).wrapping_mul(0x94d049bb133111eb);
    }
    x
}

#[inline(never)]
fn store_order(mut x: u64) -> u64 {
    for _ in 0..1000 {
        x = (x ^ x >> 33).wrapping_mul(0xff51afd7ed558ccd);
    }
    checksum(x)
}

#[inline(never)]
fn render_receipt(mut x: u64) -> u64 {
    for _ in 0..1300 {
        x = (x ^ x >> 32).wrapping_mul(0xc4ceb9fe1a85ec53);
    }
    x
}

#[inline(never)]
fn serve(x: u64) -> u64 {
    render_receipt(store_order(price_order(check_stock(parse_order(x))))).wrapping_add(1)
}

fn main() {
    let orders = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(0);
    let mut total = 1;
    for _ in 0..orders {
        total = serve(total);
    }
    eprintln!("{total}");
}
