from . import audit_page as audit_page, results as results
