from . import audit_page as audit_page, effect_page as effect_page, results as results
