import holdsup
class Same(holdsup.Idea): pass
