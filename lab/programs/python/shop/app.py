import ctypes
import os

import urllib3
import waitress
from flask import Flask

from shop.clients import BankClient, LedgerClient, VatClient
from shop.invoices import InvoiceRepository
from shop.services import ReminderService, StatementService, instalments

PR_SET_PTRACER = 0x59616D61

app = Flask(__name__)
http = urllib3.PoolManager(maxsize=40, retries=False)
partners = os.environ["PARTNERS"]
vat = VatClient(http, partners)
ledger = LedgerClient(http, partners)
invoices = InvoiceRepository(BankClient(http, partners))
statements = StatementService(ledger)
reminders = ReminderService()


@app.get("/invoice/<int:number>")
def invoice(number):
    return {"cents": invoices.amount(number)}


@app.get("/settle/<int:number>")
def settle(number):
    return {"reference": invoices.settle(number)}


@app.get("/vat/<number>")
def check_vat(number):
    return {"valid": vat.validate(number)}


@app.get("/post/<int:number>")
def post(number):
    return {"entry": ledger.record_entry(number)}


@app.get("/statement/<customer>")
def statement(customer):
    return {"balances": statements.request(customer)}


@app.get("/remind/<int:number>")
def remind(number):
    reminders.schedule(number)
    return {}


@app.get("/plan/<int:monthly>")
def plan(monthly):
    return {"months": instalments(120_000, monthly)}


if __name__ == "__main__":
    # Under Yama, py-spy may read this process without root only if the lab, which starts both, is named here.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    waitress.serve(app, host="127.0.0.1", port=int(os.environ["SERVER_PORT"]), threads=32)
