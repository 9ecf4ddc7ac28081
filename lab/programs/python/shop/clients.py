class Client:
    def __init__(self, http, url):
        self.http, self.url = http, url


class BankClient(Client):
    def collect(self, cents):
        return self.http.request("GET", f"{self.url}/bank?cents={cents}").data.decode()


class VatClient(Client):
    def validate(self, number):
        return self.http.request("GET", f"{self.url}/vat?number={number}").data == b"1"


class LedgerClient(Client):
    def balance(self, customer, month):
        return int(self.http.request("GET", f"{self.url}/balance?customer={customer}&month={month}").data)

    def record_entry(self, invoice):
        """Planted fault: it tries again by calling itself, with no limit."""
        answer = self.http.request("GET", f"{self.url}/ledger?invoice={invoice}")
        return answer.data.decode() if answer.status == 200 else self.record_entry(invoice)
