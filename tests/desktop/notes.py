"""A Tk program for the desktop layer to launch."""

import os
import sys
import tkinter

with open("pids.txt", "a") as pids:
    print(os.getpid(), os.environ["DISPLAY"], file=pids)

root = tkinter.Tk()
root.title("Notes [1.0] é")
root.geometry("320x200+40+30")
root.configure(background=sys.argv[1] if sys.argv[1:] else "#204080")
entry = tkinter.Entry(root)
entry.place(x=10, y=10, width=200, height=30)
entry.bind("<Return>", lambda event: print("saved", entry.get()))
tkinter.Button(root, text="About", command=lambda: tkinter.Toplevel().title("About")).place(x=10, y=60)
tkinter.Button(root, text="Crash", command=lambda: sys.exit("out of ink")).place(x=10, y=110)
root.bind("<Control-q>", lambda event: root.destroy())
root.after_idle(print, "notes are ready")
root.mainloop()
