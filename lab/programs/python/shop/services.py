import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread


class StatementService:
    """Planted fault: a statement and its months share one pool, so four at once leave no worker for a month."""

    def __init__(self, ledger):
        self.ledger = ledger
        self.workers = ThreadPoolExecutor(4, "statements")

    def request(self, customer):
        return self.workers.submit(self.compose, customer).result()

    def compose(self, customer):
        opening = self.ledger.balance(customer, 0)
        months = [self.workers.submit(self.ledger.balance, customer, month) for month in (1, 2, 3)]
        balances = [opening]
        for month in months:
            balances.append(month.result())
        return balances


class ReminderService:
    """Planted fault: each reminder has a thread, which waits for a payment that may never come."""

    def __init__(self):
        self.payments = {}

    def schedule(self, number):
        paid = self.payments.setdefault(number, Event())
        Thread(target=self.remind_until_paid, args=(number, paid), daemon=True).start()

    def remind_until_paid(self, number, paid):
        while not paid.wait(24 * 3600):
            logging.getLogger(__name__).warning("Invoice %d is overdue", number)


def instalments(owed, monthly):
    """Planted fault: it loops for ever if a payment covers only the interest."""
    months = 0
    while owed > 0:
        owed += owed // 100 - monthly
        months += 1
    return months
