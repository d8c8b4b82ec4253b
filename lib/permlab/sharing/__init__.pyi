from .interface import page_of as page_of, share as share
from .page import Page as Page
